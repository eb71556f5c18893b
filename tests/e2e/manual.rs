//! The manual agrees with the code.

use crate::support::*;
use std::fmt::Write;
use tracecap_schemas::tables::{DERIVED, captured};

fn table_reference() -> String {
    let mut page = String::from(
        "# Tables\n\nGenerated from `schemas` by `UPDATE_DOCS=1 tests/run manual`. In SQL every table also has `run`, the \
         archive's name.\nColumns that end in `_ns` are nanoseconds; times count from 1970.\n",
    );
    for (kind, tables) in [("Captured", captured().collect()), ("Derived", DERIVED.to_vec())] {
        writeln!(page, "\n## {kind}").unwrap();
        for table in tables {
            writeln!(
                page,
                "\n### {}\n\n{}\n\n| Column | Type | Meaning |\n|---|---|---|",
                table.name,
                table.doc.trim()
            )
            .unwrap();
            for column in table.columns {
                writeln!(page, "| `{}` | {} | {} |", column.name, column.type_name(), column.doc.trim())
                    .unwrap();
            }
        }
    }
    page
}

#[test]
fn the_table_reference_is_current() {
    let path = in_repository("docs/tables.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, table_reference()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == table_reference(),
        "run `UPDATE_DOCS=1 tests/run manual`"
    );
}

/// A page's code blocks in one language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(in_repository(page)).unwrap();
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

#[test]
fn the_first_diagnosis_goes_as_it_is_written() {
    let lab = Lab::as_caller();
    succeed(lab.command("cp -r").arg(in_repository("samples")).arg("."));
    let script = blocks("docs/start.md", "sh").concat().replace("tracecap tui", "tracecap tui --help");
    let output = succeed(lab.command("bash -ec").arg(script));
    assert_says(
        [output.stdout, output.stderr].concat(),
        &["cpu-contention cost", "indexer", "beyond the noise", "deadlock: rank 0 -> rank 1"],
    );
}

/// Those that need a cluster or a bucket are at least ones that the executable takes.
#[test]
fn every_command_and_link_in_the_manual_is_right() {
    let lab = Lab::as_caller();
    let pages = std::fs::read_dir(in_repository("docs"))
        .unwrap()
        .map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    for page in pages.filter(|page| page.ends_with(".md")).chain(["README.md".into()]) {
        for line in blocks(&page, "sh")
            .iter()
            .flat_map(|block| block.lines())
            .filter_map(|line| line.split_once("tracecap "))
        {
            let words = shlex::split(line.1).unwrap();
            let own = words
                .iter()
                .take_while(|word| !["--", "|", "&"].contains(&word.as_str()) && !word.starts_with('>'));
            succeed(lab.command("tracecap").args(own).arg("--help"));
        }
        let text = std::fs::read_to_string(in_repository(&page)).unwrap();
        for link in text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(in_repository(&page).parent().unwrap().join(link).exists(), "{page} links to {link}");
        }
    }
}

#[test]
fn help_man_pages_and_completions() {
    let lab = Lab::as_caller();
    succeed(&mut lab.command("tracecap man pages"));
    let completions = text(&succeed(&mut lab.command("tracecap completions BASH")).stdout);
    succeed(lab.command("bash -c").arg(&completions));
    assert!(completions.contains("--hang-after") && !completions.contains("start-agent"));
    for command in "run report status compare tui export sql worker pack doctor completions man".split(' ') {
        assert!(
            text(&succeed(&mut lab.command(&format!("tracecap {command} --help"))).stdout)
                .starts_with("Example: "),
            "{command}"
        );
        assert!(lab.path(&format!("pages/tracecap-{command}.1")).exists());
    }
}
