//! Who is answered, and what is served besides the index.

use std::fs;
use std::io::{BufRead, BufReader};

use crucible_controller::{Controller, Error};
use crucible_types::{Id, Token};
use serde_json::json;

use crate::kit::{Folder, Reading, TOKEN, lines, run};

#[test]
fn no_data_is_given_without_the_token() {
    let folder = Folder::new();
    folder.say(&run("secret-run", 1, Id(1)));
    let server = folder.serve();
    assert_eq!(server.controller.link(), format!("http://{}/#token=s3cret%26more", server.controller.address()));
    for path in ["runs", "runs/secret-run/grid", "stream", "events?from=0", "attempts/0000000000000001/log", "other"] {
        let request = || server.anonymous(&format!("/api/{path}"));
        for request in [request(), request().bearer_auth("wrong"), request().header("cookie", format!("token={TOKEN}"))]
        {
            assert_eq!(request.send().unwrap().status(), 401, "{path}");
        }
    }
    let page = server.anonymous("/runs/secret-run/candidates/1").send().unwrap();
    assert!(page.headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    let page = page.text().unwrap();
    assert!(page.contains("/app.js") && !page.contains("secret-run"));
    assert_eq!(server.request("/runs").header("host", "elsewhere.example").send().unwrap().status(), 403);
}

#[test]
fn a_taken_port_and_an_unusable_token_are_refused_at_the_start() {
    let folder = Folder::new();
    let server = folder.serve();
    let taken = server.controller.address();
    let start = |token: &str| Controller::start(folder.state.clone(), taken, Token::new(token.into())).err();
    assert!(matches!(start("fine"), Some(Error::Listen { address, .. }) if address == taken));
    assert!(matches!((start(""), start("line\n")), (Some(Error::Token), Some(Error::Token))));
}

#[test]
fn a_log_is_served_in_parts_and_never_as_a_page() {
    let folder = Folder::new();
    folder.append("");
    fs::write(folder.state.job_log(Id(2)), "<b>0123456").unwrap();
    let server = folder.serve();
    let cases = [("", "0", "<b>0123456"), ("from=7", "7", "456"), ("from=1&tail=2", "8", "56"), ("from=99", "10", "")];
    for (query, offset, text) in cases {
        let part = server.request(&format!("/attempts/{}/log?{query}", Id(2))).send().unwrap();
        assert_eq!(part.headers()["crucible-offset"], offset);
        assert_eq!(part.headers()["content-type"], "application/octet-stream");
        assert_eq!(part.text().unwrap(), text);
    }
    for (path, status) in [(format!("{}/artifact", Id(2)), 404), ("not-an-id/log".into(), 400)] {
        assert_eq!(server.request(&format!("/attempts/{path}")).send().unwrap().status(), status);
    }
    let digest = Reading::new(None, 0, "a").digest;
    assert_eq!(server.request(&format!("/digests/{digest}/diff?from={digest}")).send().unwrap().status(), 404);
    assert!(!folder.state.trees().exists());
}

#[test]
fn the_event_stream_resumes_at_an_id_and_goes_on_with_new_lines() {
    let folder = Folder::new();
    let [first, second, third] = ["one", "two", "three"].map(|kind| lines(&[json!({"kind": kind})]));
    folder.append(&format!("{first}torn\n{second}"));
    let server = folder.serve();
    let response = server.request("/events?from=0").header("last-event-id", first.len()).send().unwrap();
    let lines = BufReader::new(response).lines().map(Result::unwrap);
    let mut data = lines.filter_map(|line| Some(format!("{}\n", line.strip_prefix("data: ")?)));
    assert_eq!(data.next().unwrap(), second);
    folder.append(&third);
    assert_eq!(data.next().unwrap(), third);
}

#[test]
fn a_controller_that_stops_tells_its_pages_where_the_log_ended() {
    let folder = Folder::new();
    let server = folder.serve();
    let stream = BufReader::new(server.request("/stream").send().unwrap());
    let events = lines(&run("a", 1, Id(1)));
    folder.append(&events);
    let reader =
        std::thread::spawn(|| stream.lines().map_while(Result::ok).find(|line| line.contains("\"closing\":true")));
    drop(server.controller);
    assert!(reader.join().unwrap().unwrap().contains(&format!("\"indexed\":{},", events.len())));
}
