//! A rank was blocked on storage.

use super::{Case, Cause, Description};
use crate::words::{quoted, seconds};
use tracecap_schemas::Text;
use tracecap_schemas::tables::OffCpu;

pub const CAUSE: Cause = Cause {
    name: "io-wait",
    claims: |_, spell| spell.system_call.is_some(),
    detail: |spell| spell.file.as_deref().map(pattern),
    describe,
    cleared: |case| case.cleared("storage"),
    ..Cause::BASE
};

/// Files that differ only in a number, such as each rank's or each step's, are one subject.
fn pattern(file: &str) -> Text {
    let (folder, name) = file.rsplit_once('/').unwrap_or(("", file));
    let pieces: Vec<_> = name.split(|c: char| c.is_ascii_digit()).filter(|piece| !piece.is_empty()).collect();
    format!("{folder}/{}", pieces.join("*")).into()
}

fn describe(case: &Case) -> Description {
    let spell = case.longest_spell();
    let (file, file_system) = (
        spell.file.as_deref().unwrap_or("a file"),
        spell.file_system.as_deref().unwrap_or("an unknown file system"),
    );
    let alike = if case
        .origins
        .iter()
        .any(|origin| origin.longest.as_ref().is_some_and(|other| other.file != spell.file))
    {
        " and files like it"
    } else {
        ""
    };
    let (what, advice) = match spell.operation.as_deref() {
        Some(OffCpu::LOCK) => ("a lock on", "Give each rank its own file, or hold the lock for less time."),
        Some(OffCpu::METADATA) => (
            "metadata of",
            "Open, list and stat fewer files: keep them open, let one rank look and broadcast, or pack many small files into one.",
        ),
        _ if matches!(spell.system_call.as_deref(), Some("fsync" | "fdatasync")) => (
            "data to be flushed to",
            "Flush less often, or write to node-local storage and copy the result out.",
        ),
        _ => ("data of", "Read and write less often and in larger pieces, or use node-local storage."),
    };
    let when = if case.is_at_start_up() { ", mostly before MPI_Init had returned" } else { "" };
    let same_folder =
        spell.file.as_deref().and_then(|file| file.rsplit_once('/')).map(|(folder, _)| format!("{folder}/"));
    let files =
        same_folder.map_or("file IS NULL".into(), |folder| format!("starts_with(file, {})", quoted(&folder)));
    Description {
        culprit: spell.file.clone(),
        summary: format!(
            "{} waited {} for {what} {file}{alike}, on {file_system}, in {}{when}.",
            case.who(),
            seconds(case.own_ns()),
            spell.system_call.as_deref().unwrap_or("the kernel")
        ),
        advice: advice.into(),
        admin_advice: (spell.operation.as_deref() != Some(OffCpu::LOCK))
            .then(|| format!("Check the load on that {file_system} file system at that time.")),
        evidence_sql: case.spells_sql(
            "system_call, operation, file, file_system",
            &format!("system_call IS NOT NULL AND {files}"),
        ),
    }
}
