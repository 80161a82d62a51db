//! The built binary on a terminal.

use std::path::Path;

use rexpect::session::{PtySession, spawn_command};

use crate::binary::{command, folder_with};

const FARES: (&str, &[u8]) = ("fares.csv", b"FareAmount,note\n1,a\n2,b\n3,c\n4,d\n100,\x1b[2J\xc2\x9b\n");
/// The line editor asks for pasted text to be marked once it is ready for keys.
const READY: &str = "\x1b[?2004h";

fn on_a_terminal(folder: &Path, arguments: &[&str]) -> PtySession {
    let mut binary = command(folder, arguments);
    binary.env("HOME", folder).env("TERM", "xterm");
    spawn_command(binary, Some(60_000)).unwrap()
}

fn press(terminal: &mut PtySession, keys: &str) {
    terminal.send(keys).unwrap();
    terminal.flush().unwrap();
}

/// What appears between these keys and the next prompt.
fn enter(terminal: &mut PtySession, keys: &str) -> String {
    press(terminal, keys);
    terminal.exp_string(READY).unwrap().replace("\r\n", "\n")
}

fn shell(folder: &Path) -> PtySession {
    let mut terminal = on_a_terminal(folder, &["fares.csv", "--threads", "1"]);
    terminal.exp_string(READY).unwrap();
    terminal
}

#[test]
fn the_shell_takes_several_lines_completes_names_and_survives_errors() {
    let folder = folder_with(&[FARES]);
    let mut terminal = shell(folder.path());
    for (keys, expected) in [
        ("SELECT ';\r' <> '' AS a,\r 6 * 7 AS b;\r", "| true | 42 |"),
        ("SELECT max(cap_outl\t(farea\t)) AS m FROM far\t;\r", "| 7 |"),
        ("SELECT nothing FROM fares;\r", "error: Schema error: No field named nothing"),
        (".tables\r", "\nfares\n"),
        (".schema fares\r", "  FareAmount  Int64\n  note        Utf8\n"),
        (".report fares\r", "1 outlier"),
        (".help\r", "is_outlier_iqr"),
        (".help winsorize\r", "winsorize(x, lower = 0.01"),
        (".help clean_outliers\r", "What is done with outliers"),
        (".tim\t on\r", "The timer is on."),
        ("SELECT 1;\r", "Took 0."),
        (".mode line\r", ""),
        ("SELECT 1 AS a, 'x' AS long;\r", "   a = 1\nlong = x\n"),
        (".nothing\r", "is no command"),
    ] {
        let shown = enter(&mut terminal, keys);
        assert!(shown.contains(expected), "{keys:?}: {shown:?}");
    }
    press(&mut terminal, "\x04");
    terminal.exp_eof().unwrap();
}

#[test]
fn history_outlives_the_shell() {
    let folder = folder_with(&[FARES]);
    let mut first = shell(folder.path());
    enter(&mut first, "SELECT 6 *\r7 AS b;\r");
    enter(&mut first, "FROM 'http://me:hush@127.0.0.1:1/t.csv';\r");
    press(&mut first, ".quit\r");
    first.exp_eof().unwrap();
    assert!(!std::fs::read_to_string(folder.path().join(".outliers_history")).unwrap().contains("hush"));
    assert!(enter(&mut shell(folder.path()), "\x10\x10\x10\r").contains("| 42 |"));
}

#[test]
fn long_work_shows_progress_and_ctrl_c_ends_it_but_not_the_shell() {
    let folder = folder_with(&[FARES]);
    let mut terminal = shell(folder.path());
    press(&mut terminal, "SELECT sum(value % 7) FROM range(1000000000000);\r");
    terminal.exp_string("Running").unwrap();
    assert!(enter(&mut terminal, "\x03").contains("Cancelled."));
    // These joins work on rows that they have read already, and the second finds no match.
    for condition in ["true", "a.value * b.value = -1"] {
        let join = format!("range(1000000) a JOIN range(1000000) b ON {condition}");
        press(&mut terminal, &format!("SELECT sum(a.value + b.value) FROM {join};\r"));
        terminal.exp_string("Running").unwrap();
        assert!(enter(&mut terminal, "\x03").contains("Cancelled."));
        assert!(enter(&mut terminal, "SELECT sum(fareamount) AS s FROM fares;\r").contains("| 110 |"));
    }
    enter(&mut terminal, "SELECT half a thought\x03");
    assert!(enter(&mut terminal, "SELECT 6 * 7 AS b;\r").contains("| 42 |"));
}

#[test]
fn no_cell_drives_the_terminal() {
    let folder = folder_with(&[FARES]);
    let formats = ["table", "csv", "json", "ndjson", "markdown"].map(|format| (format, "SELECT note FROM fares"));
    for (format, sql) in formats.into_iter().chain([("csv", "SELECT note::INT FROM fares WHERE fareamount = 100")]) {
        let shown =
            on_a_terminal(folder.path(), &["fares.csv", "-q", "--format", format, "-c", sql]).exp_eof().unwrap();
        assert!(shown.contains("2J") && !shown.contains(['\x1b', '\u{9b}']), "{format}: {shown:?}");
    }
}
