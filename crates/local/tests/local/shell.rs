//! `crucible shell` at a real terminal.

use crate::kit::under_all;
use crate::second_engine::Orders;

/// Types each line and awaits its effect, and prints all that the terminal showed.
const TYPIST: &str = r#"
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
signal.alarm(100)
seen = b""
for keys, awaited in [
    ("PS1=$CRUCIBLE_TASK-$(cat value)' '; echo run''ning > note\n", ["debugged-1"]),
    ("tail -f note\n", ["running"]),
    ("\x1a", ["Stopped", "debugged-1"]),
    ("tail -f note\n", ["running"]),
    ("\x03", ["debugged-1"]),
    ("exec sh -c 'exit 7'\n", ["test result"]),
]:
    os.write(terminal, keys.encode())
    for text in awaited:
        while text.encode() not in seen:
            shown = os.read(terminal, 4096)
            os.write(1, shown)
            seen += shown
        seen = seen.partition(text.encode())[2]
"#;

#[test]
fn the_shell_is_the_tasks_and_has_job_control() {
    under_all(|world| {
        world.write("typist.py", TYPIST);
        let results =
            Orders { interactive_shell: true, ..Orders::default() }.results(world, r#"exec python3 typist.py "$@""#);
        assert_eq!(results, ["Ok(Exit(7))"]);
    });
}
