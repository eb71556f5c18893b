//! No damage makes a reader panic, hang or ask for memory without bound. `FUZZ` is the number of rounds.

use crate::program::Program;
use crate::simulator::{Fault, simulate};
use rand::prelude::*;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use tracecap_analyzer::Analysis;
use tracecap_schemas::archive::layout;
use tracecap_schemas::tables::*;
use tracecap_schemas::{Archive, Row, files};

fn rounds() -> u64 {
    std::env::var("FUZZ").map_or(300, |rounds| rounds.parse().unwrap())
}

fn mutate(bytes: &mut Vec<u8>, random: &mut StdRng) {
    for _ in 0..random.random_range(1..6) {
        let at = random.random_range(0..=bytes.len());
        let end = bytes.len().min(at + random.random_range(1..12));
        match random.random_range(0..12) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 | 3 => bytes[at..end].fill(*[0, 0x7f, 0xff].choose(random).unwrap()),
            _ => bytes.get_mut(at).into_iter().for_each(|byte| *byte ^= 1 << random.random_range(0..8)),
        }
    }
}

fn all_files(folder: &Path) -> Vec<PathBuf> {
    let entries = itertools::sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()));
    entries.flat_map(|path| if path.is_dir() { all_files(&path) } else { vec![path] }).collect()
}

/// Returns whether it found damage.
fn read_all(path: &Path) -> bool {
    let Ok(archive) = Archive::open(path) else { return true };
    Analysis::of(&archive);
    archive.pack(std::io::sink(), true).ok();
    !archive.damage().is_empty()
}

fn each_round(converts: bool, mut damage: impl FnMut(&Path, &mut StdRng)) {
    for seed in 0..rounds() {
        let (folder, random) = (tempfile::tempdir().unwrap(), &mut StdRng::seed_from_u64(seed));
        let trace = simulate(&Program::random(seed % 7, 3), &[Fault::Thief(1)]);
        crate::archive::write_journals(&trace, folder.path(), 2, 50_000_000);
        assert!(!converts || !read_all(folder.path()));
        println!("seed {seed}");
        damage(folder.path(), random);
    }
}

#[test]
fn damaged_files_are_named_and_a_damaged_cache_is_made_again() {
    each_round(true, |folder, random| {
        let before = Analysis::of(&Archive::open(folder).unwrap()).report.findings;
        let file = all_files(folder).choose(random).unwrap().clone();
        let (whole, mut bytes) = (fs::read(&file).unwrap(), fs::read(&file).unwrap());
        mutate(&mut bytes, random);
        fs::write(&file, &bytes).unwrap();
        if !read_all(folder) && bytes != whole {
            assert_eq!(Analysis::of(&Archive::open(folder).unwrap()).report.findings, before, "{file:?}");
        }
    });
}

#[test]
fn packed_files() {
    each_round(true, |folder, random| {
        let mut bytes = Vec::new();
        Archive::open(folder).unwrap().pack(&mut bytes, false).unwrap();
        mutate(&mut bytes, random);
        fs::write(folder.join("packed"), bytes).unwrap();
        read_all(&folder.join("packed"));
    });
}

#[test]
fn journals_with_and_without_right_checksums() {
    each_round(false, |folder, random| {
        let file = all_files(&layout::journals(folder)).choose(random).unwrap().clone();
        let (mut rest, mut bytes) = (&fs::read(&file).unwrap()[..], Vec::new());
        while let Some((header, after)) = rest.split_first_chunk::<12>() {
            let (payload, after) =
                after.split_at(u32::from_le_bytes(header[4..8].try_into().unwrap()) as usize);
            let mut payload = payload.to_vec();
            if random.random_bool(0.4) {
                mutate(&mut payload, random);
            }
            bytes.extend(
                [
                    &header[..4],
                    &(payload.len() as u32).to_le_bytes(),
                    &crc32fast::hash(&payload).to_le_bytes(),
                    &payload,
                ]
                .concat(),
            );
            rest = after;
        }
        if random.random_bool(0.3) {
            mutate(&mut bytes, random);
        }
        fs::write(file, bytes).unwrap();
        read_all(folder);
    });
}

/// Rewrites a table with some numbers at their extremes, as another tool might.
fn distort<T: Row>(folder: &Path, random: &mut StdRng) {
    fn walk(value: &mut Value, random: &mut StdRng) {
        let extremes = [0, -1, 1, i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN];
        match value {
            Value::Number(_) | Value::Null if random.random_bool(0.1) => {
                *value = (*extremes.choose(random).unwrap()).into()
            }
            Value::Bool(flag) => *flag ^= random.random_bool(0.3),
            Value::Array(items) => items.iter_mut().for_each(|item| walk(item, random)),
            Value::Object(fields) => fields.values_mut().for_each(|field| walk(field, random)),
            _ => {}
        }
    }
    for file in layout::list(&folder.join(T::TABLE.name), "parquet") {
        let mut rows: Vec<T> = files::read_rows(&file).unwrap().flat_map(Result::unwrap).collect();
        for row in rows.iter_mut().take(20) {
            for _ in 0..20 {
                let mut value = serde_json::to_value(&*row).unwrap();
                let fields = value.as_object_mut().unwrap();
                walk(fields.values_mut().choose(random).unwrap(), random);
                serde_json::from_value(value).into_iter().for_each(|changed| *row = changed);
            }
        }
        files::write_rows(file, rows).unwrap();
    }
}

#[test]
fn whole_files_with_senseless_values() {
    each_round(true, |folder, random| {
        let tables = [
            distort::<Run>,
            distort::<Host>,
            distort::<Process>,
            distort::<Communicator>,
            distort::<OffCpu>,
            distort::<Sample>,
        ];
        tables.choose(random).unwrap()(folder, random);
        read_all(folder);
    });
}
