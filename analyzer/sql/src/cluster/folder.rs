//! The folder that a cluster's members meet in.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tracecap_schemas::archive::layout;
use tracecap_schemas::{files, scratch};
use url::Url;

const WORKER: &str = "worker";
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Folder {
    path: PathBuf,
    pub secret: String,
}

impl Folder {
    /// Makes the folder and its secret, unless another worker has.
    pub fn create(path: &Path) -> Result<Self> {
        let make = || {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
            let (mut file, mut random) = (tempfile::NamedTempFile::new_in(path)?, [0; 32]);
            std::fs::File::open("/dev/urandom")?.read_exact(&mut random)?;
            write!(file, "{:02x}", random.iter().format(""))?;
            file.persist_noclobber(path.join("secret"))
                .map(drop)
                .or_else(|failure| if path.join("secret").exists() { Ok(()) } else { Err(failure.error) })
        };
        make().with_context(|| format!("cannot write to {}", path.display()))?;
        Self::open(path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let missing = || {
            format!("{0} is no cluster's folder; start `tracecap worker --cluster {0}` first", path.display())
        };
        let (metadata, secret) = (
            path.metadata().with_context(missing)?,
            std::fs::read_to_string(path.join("secret")).with_context(missing)?,
        );
        ensure!(
            metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o077 == 0,
            "others can reach into {}, and whoever knows its secret can act as you; name a new folder",
            path.display()
        );
        ensure!(
            secret.trim().len() >= 32,
            "the secret in {} is too short; name a new folder",
            path.display()
        );
        Ok(Self { path: path.into(), secret: secret.trim().into() })
    }

    /// The entry goes when this process ends.
    pub fn announce(&self, address: &str) -> Result<()> {
        let file = self.path.join(format!("{:016x}.{WORKER}", tracecap_schemas::identity(address)));
        scratch::remove_at_exit(&file);
        files::write_whole(&file, address.as_bytes())
    }

    /// Those that answer. One that was killed has left its entry behind.
    pub fn workers(&self) -> Result<Vec<Url>> {
        let answers = |address: &String| {
            address
                .to_socket_addrs()
                .into_iter()
                .flatten()
                .any(|address| TcpStream::connect_timeout(&address, PATIENCE).is_ok())
        };
        let listed = layout::list(&self.path, WORKER)
            .into_iter()
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .collect_vec();
        let alive: Vec<_> = listed.into_par_iter().filter(answers).collect();
        ensure!(
            !alive.is_empty(),
            "no worker of {} answers; on another host, one needs --listen",
            self.path.display()
        );
        alive.iter().map(|address| Ok(format!("http://{address}").parse()?)).collect()
    }
}
