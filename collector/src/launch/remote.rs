//! Getting the probe to ranks on other hosts, beside whatever the user passes to them.
//!
//! Hydra and `srun` forward the whole environment unless an option says otherwise. Open MPI forwards little, but
//! its ranks inherit from the daemon that it starts on each host, and that can be started through `env`.

use super::probe::{for_this_platform, with_probe};
use anyhow::{Context, Result};
use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use tracecap_wire::link::{RELAUNCHED_VARIABLE, SETTINGS_VARIABLE, is_container_runtime};

const PRELOAD: &str = "LD_PRELOAD";

/// The two variables that make a process traced.
pub struct Forwarded {
    pub probe: String,
    pub settings: String,
}

impl Forwarded {
    fn preload(&self, theirs: &str) -> String {
        with_probe(Path::new(&self.probe), theirs.as_ref()).to_string_lossy().into_owned()
    }

    fn daemon(&self, daemon: &str) -> String {
        format!(
            "/usr/bin/env {PRELOAD}={} {SETTINGS_VARIABLE}={} {daemon}",
            for_this_platform(&self.probe),
            self.settings
        )
    }

    /// A list of variables' names, or of assignments, with ours among them.
    fn list(&self, list: &str) -> String {
        let mut items: Vec<_> = list
            .split(',')
            .filter(|item| !item.eq_ignore_ascii_case("none"))
            .map(|item| self.assignment(item))
            .collect();
        if !items.iter().any(|item| item.eq_ignore_ascii_case("all")) {
            let has_preload = items.iter().any(|item| item.split('=').next() == Some(PRELOAD));
            items.extend((!has_preload).then(|| PRELOAD.into()));
            items.push(SETTINGS_VARIABLE.into());
        }
        items.join(",")
    }

    fn assignment(&self, word: &str) -> String {
        word.strip_prefix("LD_PRELOAD=")
            .map_or_else(|| word.into(), |theirs| format!("{PRELOAD}={}", self.preload(theirs)))
    }

    /// Sets the variables of a job, and those that launchers take their defaults from.
    pub fn apply(&self, job: &mut Command) {
        let theirs = |name| std::env::var(name).ok();
        job.env(PRELOAD, with_probe(Path::new(&self.probe), &std::env::var_os(PRELOAD).unwrap_or_default()));
        job.env(SETTINGS_VARIABLE, &self.settings);
        for (name, daemon) in
            [("OMPI_MCA_orte_launch_agent", "orted"), ("PRTE_MCA_prte_launch_agent", "prted")]
        {
            job.env(name, self.daemon(theirs(name).as_deref().unwrap_or(daemon)));
        }
        for name in ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"] {
            job.envs(theirs(name).map(|list| (name, self.list(&list))));
        }
        let name = "OMPI_MCA_mca_base_env_list";
        job.envs(theirs(name).map(|list| (name, self.env_list(&list))));
    }

    fn env_list(&self, list: &str) -> String {
        list.split(';').map(|item| self.assignment(item)).collect::<Vec<_>>().join(";")
    }

    /// A launcher's arguments, with the probe added wherever they replace the ranks' environment.
    fn arguments(&self, launcher: &str, arguments: &[OsString]) -> Vec<OsString> {
        let is_srun = launcher == "srun";
        let option = |index: Option<usize>| {
            let word = index.and_then(|index| arguments[index].to_str()).unwrap_or_default();
            if word.starts_with('-') { word.trim_start_matches('-') } else { "" }
        };
        let mut rewritten = Vec::new();
        for (index, argument) in arguments.iter().enumerate() {
            let Some(word) = argument.to_str() else {
                rewritten.push(argument.clone());
                continue;
            };
            let previous = index
                .checked_sub(1)
                .map_or(OsStr::new(""), |previous| &arguments[previous])
                .to_str()
                .unwrap_or_default();
            let words =
                match (option(index.checked_sub(2)), option(index.checked_sub(1)), option(Some(index))) {
                    ("genv" | "env", ..) if previous == PRELOAD => vec![self.preload(word)],
                    (_, "export", _) if is_srun => vec![self.list(word)],
                    (.., own) if is_srun && own.starts_with("export=") => {
                        vec![format!("--export={}", self.list(&own["export=".len()..]))]
                    }
                    (_, "genvlist" | "envlist", _) => vec![self.list(word)],
                    (.., own @ ("genvnone" | "envnone")) => {
                        vec![format!("-{}", own.replace("none", "list")), self.list("none")]
                    }
                    (_, "launch-agent", _) => vec![self.daemon(word)],
                    ("mca" | "prtemca", ..) if previous.ends_with("rte_launch_agent") => {
                        vec![self.daemon(word)]
                    }
                    ("mca", ..) if previous == "mca_base_env_list" => vec![self.env_list(word)],
                    _ => vec![self.assignment(word)],
                };
            rewritten.extend(words.into_iter().map(OsString::from));
        }
        rewritten
    }
}

/// Becomes `launcher` again, which the probe had interrupted. `words` are its own, from its name on.
pub fn relaunch(launcher: &Path, words: &[OsString]) -> Result<()> {
    let (name, arguments) = words.split_first().context("the launcher has no name")?;
    let preload = std::env::var(PRELOAD).unwrap_or_default();
    let probe =
        preload.split([':', ' ']).find(|path| super::probe::is_probe(path.as_bytes())).unwrap_or_default();
    let forwarded =
        Forwarded { probe: probe.into(), settings: std::env::var(SETTINGS_VARIABLE).unwrap_or_default() };
    let (base_name, mut command) =
        (Path::new(name).file_name().unwrap_or_default().to_string_lossy(), Command::new(launcher));
    if is_container_runtime(&base_name) {
        super::container::carry_in(&forwarded, &base_name, command.args(arguments));
    } else {
        command.args(forwarded.arguments(&base_name, arguments));
    }
    let error = command.arg0(name).env(RELAUNCHED_VARIABLE, std::process::id().to_string()).exec();
    Err(error).with_context(|| format!("cannot run {}", launcher.display()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_probe_joins_the_users_own_variables() {
        let forwarded = super::Forwarded { probe: "/p.so".into(), settings: "00".into() };
        for (line, expected) in [
            ("mpirun -x LD_PRELOAD=a.so -x B app", "-x LD_PRELOAD=/p.so:a.so -x B app"),
            (
                "mpirun -genv LD_PRELOAD a.so -envnone app",
                "-genv LD_PRELOAD /p.so:a.so -envlist LD_PRELOAD,TRACECAP_AGENT app",
            ),
            (
                "mpirun --mca mca_base_env_list A=1;LD_PRELOAD=a.so app",
                "--mca mca_base_env_list A=1;LD_PRELOAD=/p.so:a.so app",
            ),
            ("mpirun app --export none", "app --export none"),
            ("srun --export=NONE app", "--export=LD_PRELOAD,TRACECAP_AGENT app"),
            ("srun --export ALL,LD_PRELOAD=a.so app", "--export ALL,LD_PRELOAD=/p.so:a.so app"),
        ] {
            let (launcher, arguments) = line.split_once(' ').unwrap();
            let arguments: Vec<_> = arguments.split(' ').map(Into::into).collect();
            assert_eq!(forwarded.arguments(launcher, &arguments).join(" ".as_ref()), *expected);
        }
    }
}
