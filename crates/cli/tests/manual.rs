//! The manual against the product.

mod kit;

use std::fs;
use std::path::{Path, PathBuf};

use kit::{BINARY, Project};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> Vec<(PathBuf, String)> {
    let listed = |folder: &str| fs::read_dir(repository().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let paths = listed(".").chain(listed("docs")).chain(listed("examples").map(|example| example.join("README.md")));
    let is_page = |path: &PathBuf| path.extension().is_some_and(|it| it == "md") && path.exists();
    paths.filter(is_page).map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

/// `sh` blocks are run. In `console` blocks the commands are run, and every other line must be among what they print.
#[test]
fn the_guide_works_as_written() {
    let mut project = Project::new([]);
    project.root = project.temp.path().join("guide");
    fs::create_dir(&project.root).unwrap();
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), project.env["PATH"]);
    project.env.insert("PATH".into(), path);
    for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"] {
        project.env.insert(name.into(), "test@example.com".into());
    }
    for (language, block) in blocks(&fs::read_to_string(repository().join("docs/guide.md")).unwrap()) {
        let (commands, shown): (Vec<_>, Vec<_>) =
            block.lines().partition(|line| language == "sh" || line.starts_with("$ "));
        let script: Vec<_> = commands.iter().map(|line| line.strip_prefix("$ ").unwrap_or(line)).collect();
        let done = project.program("sh").args(["-c", &script.join("\n")]).output().unwrap();
        let printed = String::from_utf8_lossy(&done.stdout);
        assert!(done.status.success(), "{block}\n{}", String::from_utf8_lossy(&done.stderr));
        shown.iter().fold(&*printed, |rest, line| {
            rest.split_once(line).unwrap_or_else(|| panic!("no `{line}` in:\n{printed}")).1
        });
    }
}

#[test]
fn every_command_and_option_that_is_named_exists() {
    let project = Project::new([]);
    let mut named = std::collections::BTreeSet::new();
    for (_, page) in pages() {
        let inline = page.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        for code in inline.chain(blocks(&page).flat_map(|(_, block)| block.lines())) {
            let Some(rest) = code.trim_start_matches("$ ").strip_prefix("crucible ") else { continue };
            let words: Vec<_> =
                rest.split_whitespace().take_while(|word| !word.starts_with(['|', '&', '#', '>', '$'])).collect();
            let command = if words[0] == "deploy" { "deploy render" } else { words[0].trim_end_matches(';') };
            let options =
                words.iter().filter(|word| word.starts_with("--")).map(|word| word.split(['=', ';']).next().unwrap());
            named.extend(options.chain(["Usage"]).map(|option| (command.to_owned(), option.to_owned())));
        }
    }
    assert!(named.len() > 30, "{named:?}");
    for (command, option) in named {
        project.run(&command.split(' ').chain(["--help"]).collect::<Vec<_>>()).expect(0, &[&option]);
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        heading.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for (path, page) in pages() {
        let prose = page.split("```").step_by(2).collect::<String>();
        for link in
            prose.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", path.display());
            let text = fs::read_to_string(target).unwrap_or_default();
            let mut headings = text
                .lines()
                .filter(|line| line.starts_with('#'))
                .map(|line| anchor(line.trim_start_matches(['#', ' '])));
            assert!(fragment.is_empty() || headings.any(|it| it == fragment), "{} links to {link}", path.display());
        }
    }
}
