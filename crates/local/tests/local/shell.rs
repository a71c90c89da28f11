//! `crucible shell` at a real terminal.

use crate::kit::under_all;
use crate::second_engine::Orders;

/// Types each line once the text before it has appeared, and prints all that the terminal showed.
const TYPIST: &str = r#"
import os, pty, signal, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
signal.alarm(100)
for keys, awaited in [
    ("echo $CRUCIBLE_TASK-$(cat value)\n", "debugged-1"),
    ("sh -c 'echo sl''eeping; read x'\n", "sleeping"),
    ("\x1a", "Stopped"),
    ("kill -9 %1; wait; sh -c 'echo ag''ain; read x'\n", "again"),
    ("\x03", "^C"),
    ("exit 7\n", "test result"),
]:
    os.write(terminal, keys.encode())
    seen = b""
    while awaited.encode() not in seen:
        seen += os.read(terminal, 4096)
    sys.stdout.buffer.write(seen)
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
