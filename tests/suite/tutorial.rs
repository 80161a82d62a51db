//! The commands in the manual, against the output that it shows.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Runs each `$ command` of a page's `console` blocks in one folder, which starts with the sample files.
fn assert_shows_true_output(page: &str) {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let samples = folder.path().join("docs/data");
    fs::create_dir_all(&samples).unwrap();
    for file in root.join("docs/data").read_dir().unwrap().flatten() {
        fs::copy(file.path(), samples.join(file.file_name())).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_outliers")).parent().unwrap();
    let (text, mut commands) = (fs::read_to_string(root.join(page)).unwrap(), 0);
    for block in text.split("```console").skip(1) {
        for entry in block[..block.find("```").unwrap()].split("\n$ ").skip(1) {
            // A command goes on after a backslash, and inside double quotes.
            let is_complete = |&end: &usize| {
                let typed = &entry[..end];
                !typed.ends_with('\\') && typed.replace("\\\"", "").matches('"').count() % 2 == 0
            };
            let end = entry.match_indices('\n').map(|(end, _)| end).find(is_complete).unwrap_or(entry.len());
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("exec 2>&1; PATH='{}':$PATH; {}", binaries.display(), &entry[..end])]);
            let output = shell.current_dir(&folder).env("COLUMNS", "80").output().unwrap();
            assert_eq!(
                String::from_utf8_lossy(&output.stdout).trim(),
                entry[end..].trim(),
                "{page}: {}",
                &entry[..end]
            );
            commands += 1;
        }
    }
    assert!(commands > 0, "{page}");
}

#[test]
fn the_readme_the_tutorial_and_the_recipes_show_what_their_commands_print() {
    ["README.md", "docs/tutorial.md", "docs/recipes.md"].into_iter().for_each(assert_shows_true_output);
}
