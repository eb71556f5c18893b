//! Turns one agent's journals into Parquet. Each step may be repeated, so a kill at any point loses nothing.

use crate::archive::layout;
use crate::calls::{self, CallsWriter, MPI_CALLS, Moment};
use crate::files::{RowWriter, write_rows};
use crate::tables::{Code, Host, JOURNALED, Sample};
use crate::{Row, Table, Text, journal};
use anyhow::{Context, Result};
use foldhash::HashMap;
use itertools::Itertools;
use std::any::Any;
use std::path::{Path, PathBuf};

/// A row group of calls ends with the first journal block that brings it to this many rows.
const WINDOW_ROWS: usize = 1 << 15;

/// Takes one table's blocks from the main journal.
trait Sink {
    fn take(&mut self, block: &journal::Block, names: &Names) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<Option<PathBuf>>;
}

struct RowSink<T> {
    writer: RowWriter<T>,
    /// The rows that may yet be replaced, each with its place in the order of first appearance.
    keyed: HashMap<i64, (u64, T)>,
    seen: u64,
}

impl<T: Row> Sink for RowSink<T> {
    fn take(&mut self, block: &journal::Block, names: &Names) -> Result<()> {
        for mut row in block.rows::<T>()? {
            if let Some(sample) = (&mut row as &mut dyn Any).downcast_mut::<Sample>() {
                sample.function = names.0.get(&sample.code).map(|named| named.function.clone());
            }
            match row.key() {
                Some(key) if !row.is_final() => {
                    self.seen += 1;
                    let place = self.keyed.get(&key).map_or(self.seen, |(place, _)| *place);
                    self.keyed.insert(key, (place, row));
                }
                key => {
                    key.map(|key| self.keyed.remove(&key));
                    self.writer.push(row)?;
                }
            }
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Option<PathBuf>> {
        self.keyed
            .into_values()
            .sorted_by_key(|(place, _)| *place)
            .try_for_each(|(_, row)| self.writer.push(row))?;
        self.writer.finish()
    }
}

pub(crate) struct Converter {
    pub table: &'static Table,
    sink: fn(PathBuf) -> Box<dyn Sink>,
}

pub(crate) const fn converter<T: Row>() -> Converter {
    let sink = |path| -> Box<dyn Sink> {
        Box::new(RowSink::<T> { writer: RowWriter::new(path), keyed: HashMap::default(), seen: 0 })
    };
    Converter { table: T::TABLE, sink }
}

struct Named {
    call_site: Text,
    function: Text,
}

/// The names of the rows of `code`.
#[derive(Default)]
pub struct Names(HashMap<i64, Named>);

impl Names {
    pub fn add(&mut self, code: &Code) {
        self.0.insert(
            code.code,
            Named { call_site: code.call_site().into(), function: code.function_or_module() },
        );
    }

    fn call_site(&self, code: i64) -> Text {
        self.0.get(&code).map_or_else(|| Code::default().call_site().into(), |named| named.call_site.clone())
    }
}

/// Converts one journal of calls, and returns whether any of it was damaged. One without calls gets no file.
/// The last journal also says when its host was last heard, and which calls were then in flight.
pub fn calls_segment(
    from: &Path,
    to: &Path,
    host: &mut Host,
    segment: u32,
    is_last: bool,
    names: &Names,
) -> Result<bool> {
    let mut reader = journal::Reader::open(&layout::calls_journal(from, &host.part, segment))?;
    let (mut writer, name) =
        (CallsWriter::new(layout::calls_file(to, &host.part, segment))?, host.host.clone());
    let (mut blocks, mut rows, mut in_flight) = (Vec::new(), 0, Vec::new());
    let mut write =
        |blocks: &mut Vec<_>| writer.write(&name, &mut std::mem::take(blocks), |site| names.call_site(site));
    for block in &mut reader {
        if block.table == Moment::BLOCK {
            for moment in block.rows::<Moment>()? {
                host.end_ns = host.end_ns.max(moment.now_ns);
                host.agent_cpu_ns = host.agent_cpu_ns.max(moment.agent_cpu_ns);
                in_flight = moment.in_flight.unwrap_or(in_flight);
            }
            continue;
        }
        in_flight.clear();
        for block in block.rows::<calls::Block>()? {
            rows = block.rows().saturating_add(rows);
            blocks.push(block);
        }
        if rows >= WINDOW_ROWS {
            write(&mut blocks)?;
            rows = 0;
        }
    }
    blocks.extend(in_flight.iter().filter(|_| is_last).map(|call| call.block(host.end_ns, 1)));
    write(&mut blocks)?;
    writer.finish()?;
    Ok(reader.damaged)
}

/// Adds all threads' calls up to one moment to a journal of calls.
pub fn append_calls(journal: &mut Vec<u8>, blocks: &[calls::Block]) {
    journal::append(journal, MPI_CALLS.name, blocks);
}

/// An agent's journals, with what must be known of them before they can be converted.
pub struct Journals {
    archive: PathBuf,
    pub host: Host,
    names: Names,
}

impl Journals {
    pub fn open(archive: &Path, part: &str) -> Result<Self> {
        let (mut host, mut names) = (None, Names::default());
        for block in journal::Reader::open(&layout::main_journal(archive, part))? {
            if block.table == Host::TABLE.name {
                host = block.rows::<Host>()?.pop().or(host);
            } else if block.table == Code::TABLE.name {
                block.rows()?.iter().for_each(|code| names.add(code));
            }
        }
        let host = Host { part: part.into(), ..host.context("it holds no whole block")? };
        Ok(Self { archive: archive.into(), host, names })
    }

    /// Writes the Parquet files under `to`, and returns the journals that were damaged. With `to` the archive
    /// itself, it then deletes the others.
    pub fn convert(mut self, to: &Path) -> Result<Vec<PathBuf>> {
        let (from, part) = (self.archive.as_path(), self.host.part.clone());
        let (mut whole, mut damaged) = (Vec::new(), Vec::new());
        let mut sort = |path, is_damaged| if is_damaged { damaged.push(path) } else { whole.push(path) };
        let journals = layout::segments(&layout::journals(from), &part, "calls");
        for &segment in &journals {
            let is_last = journals.last() == Some(&segment);
            let is_damaged = calls_segment(from, to, &mut self.host, segment, is_last, &self.names)?;
            sort(layout::calls_journal(from, &part, segment), is_damaged);
        }
        let segments = [from, to].map(|root| layout::segments(&root.join(MPI_CALLS.name), &part, "parquet"));
        let mut files = segments
            .concat()
            .into_iter()
            .unique()
            .map(|segment| layout::calls_file(to, &part, segment))
            .collect_vec();

        let others = JOURNALED.iter().filter(|converter| converter.table.name != Host::TABLE.name);
        let sink = |converter: &Converter| {
            (converter.table.name, (converter.sink)(layout::file(to, converter.table, &part)))
        };
        let mut sinks: HashMap<_, _> = others.map(sink).collect();
        let path = layout::main_journal(from, &part);
        let mut reader = journal::Reader::open(&path)?;
        for block in &mut reader {
            if let Some(sink) = sinks.get_mut(block.table.as_str()) {
                sink.take(&block, &self.names)?;
            }
        }
        sort(path, reader.damaged);
        for sink in sinks.into_values() {
            files.extend(sink.finish()?);
        }

        let relative = files.iter().filter_map(|file| file.strip_prefix(to).ok());
        self.host.files = relative.map(|file| file.to_string_lossy().into()).sorted().collect();
        let was_killed = !self.host.finished;
        write_rows(layout::file(to, Host::TABLE, &part), [self.host])?;
        if to == from && damaged.is_empty() {
            whole.iter().try_for_each(std::fs::remove_file)?;
            if was_killed {
                layout::remove_half_written(from, &part);
            }
        }
        Ok(damaged)
    }
}
