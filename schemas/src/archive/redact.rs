//! Copies an archive with the names of its users, hosts and paths replaced. Equal names get equal stand-ins.

use super::{Archive, layout};
use crate::calls::MPI_CALLS;
use crate::files::{self, Writer};
use crate::tables::{self, Code, OffCpu, Process, Run, TransportEvent};
use crate::{Row, Table};
use anyhow::Result;
use arrow::array::*;
use arrow::datatypes::DataType;
use foldhash::HashMap;
use itertools::Itertools;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The columns that hold only the kernel's words or ours. Every other text is searched for names.
const FIXED: &str = "build_id cpu_binding cpu_model cpus device error event exhausted file_system kernel launch launcher limits \
    mounts mpi_function mpi_library name operation outcome reason role signal source state stopped_by system_call \
    tracecap_version transport unread wait_channel";
/// Launchers fill these with lists of hosts and with encoded paths, in forms that cannot be searched.
const OPAQUE_SETTINGS: &[&str] =
    &["SLURM_", "OMPI_MCA_orte_", "PRTE_MCA_", "PMIX_MCA_", "HYDRA_", "I_MPI_HYDRA_"];
/// Folders that every system has.
const COMMON: &str = ". .. ~ bin dev etc home lib lib64 local opt proc scratch shm sys tmp usr var";

#[derive(Default)]
struct Names {
    /// Whole words that are replaced wherever they stand.
    known: HashMap<String, String>,
    parts: HashMap<String, String>,
    counts: HashMap<&'static str, u32>,
}

impl Names {
    fn next(&mut self, kind: &'static str) -> u32 {
        *self.counts.entry(kind).and_modify(|count| *count += 1).or_insert(1)
    }

    fn learn(&mut self, kind: &'static str, name: &str) {
        // A host goes by its short name too.
        let short = name
            .split('.')
            .next()
            .filter(|_| kind == "host" && name.parse::<IpAddr>().is_err())
            .unwrap_or(name);
        if !short.is_empty() && !["root", "localhost"].contains(&name) {
            let stand_in =
                self.known.get(short).cloned().unwrap_or_else(|| format!("{kind}{}", self.next(kind)));
            self.known.extend([name, short].map(|name| (name.into(), stand_in.clone())));
        }
    }

    /// One part of a path. A file keeps its extension, and its number among files that differ only in that.
    fn path_part(&mut self, part: &str, is_file: bool) -> String {
        let is_public = part.is_empty()
            || COMMON.split(' ').contains(&part)
            || tables::is_runtime(part) && part.contains(".so");
        let is_library = is_file
            && ["libuc", "libfabric", "libcuda", "libnccl", "libpsm", "mca_"]
                .iter()
                .any(|name| part.starts_with(name));
        if is_public || is_library {
            return part.into();
        }
        if let Some(stand_in) = self.known.get(part) {
            return stand_in.clone();
        }
        let is_extension = |text: &str| is_file && text.len() <= 4 && !self.known.contains_key(text);
        let (stem, extension) =
            part.rsplit_once('.').filter(|(_, extension)| is_extension(extension)).unwrap_or((part, ""));
        let (digits, rest): (String, String) = stem.chars().partition(|c| is_file && c.is_ascii_digit());
        if !self.parts.contains_key(&rest) {
            // In letters, since digits tell such files apart.
            let letters: String =
                self.next("path").to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect();
            self.parts.insert(rest.clone(), format!("path_{letters}"));
        }
        format!("{}{digits}{}{extension}", self.parts[&rest], if extension.is_empty() { "" } else { "." })
    }

    fn address(&mut self, ip: IpAddr) -> String {
        if ip.is_loopback() || ip.is_multicast() || ip.is_unspecified() {
            return ip.to_string();
        }
        let stand_in = self
            .known
            .get(&ip.to_string())
            .cloned()
            .unwrap_or_else(|| Ipv4Addr::from(10 << 24 | self.next("address")).to_string());
        self.known.insert(ip.to_string(), stand_in.clone());
        stand_in
    }

    fn path(&mut self, path: &str) -> String {
        let last = path.matches('/').count();
        path.split('/').enumerate().map(|(index, part)| self.path_part(part, index == last)).join("/")
    }

    fn word(&mut self, word: &str, is_command: bool) -> String {
        let has_extension =
            word.rsplit_once('.').is_some_and(|(_, extension)| extension.starts_with(char::is_alphabetic));
        match (self.known.get(word), word.parse()) {
            (Some(stand_in), _) => stand_in.clone(),
            (_, Ok(ip)) => self.address(ip),
            _ if word.contains('/')
                || is_command && has_extension && !tracecap_wire::link::is_launcher(word) =>
            {
                self.path(word)
            }
            _ => word.into(),
        }
    }

    fn text(&mut self, text: &str, column: &str) -> String {
        if let Ok(address) = text.parse::<SocketAddr>() {
            let ip = self.address(address.ip());
            return if ip.contains(':') { text.into() } else { format!("{ip}:{}", address.port()) };
        }
        let (gid, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        match (gid.parse(), column) {
            (Ok(ip), _) => self.address(ip) + rest,
            (_, "files") => self.file(Path::new(text)).to_string_lossy().into(),
            // These may hold spaces.
            (_, "file" | "module" | "directory" | "libraries" | "stored_segments") if text.contains('/') => {
                self.path(text)
            }
            _ => {
                let runs = text.chars().chunk_by(|&c| c.is_alphanumeric() || "/._-~".contains(c));
                let runs = runs.into_iter().map(|(is_word, run)| (is_word, run.collect::<String>()));
                runs.map(|(is_word, run)| if is_word { self.word(&run, column == "command") } else { run })
                    .collect()
            }
        }
    }

    /// A file's path in the archive.
    fn file(&self, file: &Path) -> PathBuf {
        let (part, name) = (layout::part_of(file), file.file_name().unwrap_or_default().to_string_lossy());
        file.with_file_name(name.replacen(part, self.known.get(part).map_or(part, String::as_str), 1))
    }

    fn column(&mut self, array: &ArrayRef, name: &str) -> Result<ArrayRef> {
        Ok(match array.data_type() {
            DataType::Utf8 => {
                let mut done = HashMap::default();
                let mut replace =
                    |text| String::clone(done.entry(text).or_insert_with(|| self.text(text, name)));
                Arc::new(
                    array
                        .as_string::<i32>()
                        .iter()
                        .map(|text| text.map(&mut replace))
                        .collect::<StringArray>(),
                )
            }
            DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => {
                let data = array.to_data();
                let children = data
                    .child_data()
                    .iter()
                    .map(|child| Ok(self.column(&make_array(child.clone()), name)?.to_data()));
                let children = children.collect::<Result<_>>()?;
                make_array(data.into_builder().child_data(children).build()?)
            }
            _ => array.clone(),
        })
    }

    fn batch(&mut self, mut batch: RecordBatch, table: &Table) -> Result<RecordBatch> {
        if table.name == Process::TABLE.name {
            let mut rows = Process::from_batch(&batch)?;
            rows.iter_mut().for_each(|row| {
                row.settings.retain(|name, _| !OPAQUE_SETTINGS.iter().any(|prefix| name.starts_with(prefix)))
            });
            batch = Process::to_batch(&rows);
        }
        let is_fixed = |name: &str| {
            FIXED.split(' ').contains(&name) || table.name == MPI_CALLS.name && name == "function"
        };
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let columns = columns.map(|(field, array)| {
            if is_fixed(field.name()) { Ok(array.clone()) } else { self.column(array, field.name()) }
        });
        Ok(RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?)
    }
}

fn learn(archive: &Archive) -> Names {
    let mut names = Names::default();
    for host in archive.hosts() {
        names.learn("host", &host.host);
        names.learn("part", &host.part);
        names.learn("boot", host.pid_space.split(' ').next().unwrap_or_default());
    }
    for run in archive.each::<Run>() {
        names.learn("host", &run.host);
        names.learn("user", &run.user);
    }
    archive.each::<OffCpu>().filter_map(|row| row.taken_by_user).for_each(|user| names.learn("user", &user));
    let lookups = archive
        .each::<TransportEvent>()
        .filter(|row| &*row.event == "name-lookup")
        .filter_map(|row| row.subject);
    lookups.filter(|name| name.parse::<IpAddr>().is_err()).for_each(|name| names.learn("host", &name));
    // Call sites have these without their folders.
    for path in archive.each::<Code>().flat_map(|code| [code.module, code.file]).flatten().unique() {
        let name = path.rsplit('/').next().unwrap_or_default();
        let stand_in = names.path_part(name, true);
        names.known.insert(name.into(), stand_in);
    }
    names
}

/// Returns the files that it has written under `folder`.
pub(super) fn copy(archive: &Archive, folder: &Path) -> Result<Vec<PathBuf>> {
    let (mut names, mut written) = (learn(archive), Vec::new());
    for table in tables::captured() {
        for file in archive.files(table) {
            let path = names.file(&folder.join(table.name).join(file.file_name().unwrap_or_default()));
            let mut writer = None;
            for batch in files::read_row_groups(&file)? {
                let batch = names.batch(batch?, table)?;
                match &mut writer {
                    Some(writer) => writer,
                    none => none.insert(Writer::create(path.clone(), table)?),
                }
                .write_row_group(&batch)?;
            }
            written.extend(writer.map(|writer| writer.finish().map(|()| path)).transpose()?);
        }
    }
    Ok(written)
}
