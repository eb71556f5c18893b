//! Getting the probe into an Apptainer or Singularity container, which may drop the environment and have any libc.

use super::probe::{for_this_platform, is_probe};
use super::remote::Forwarded;
use crate::{agent, complain};
use itertools::Itertools;
use std::path::Path;
use std::process::Command;
use tracecap_wire::link::{SETTINGS_VARIABLE, Settings};

/// The runtime reads it inside, after the image's own. The probe is used only where the image's shell is seen to load it.
pub const SCRIPT: &str = r#"if [ -n "${TRACECAP_PROBE:-}" ] && [ "$(LD_PRELOAD="$TRACECAP_PROBE" /bin/sh -c 'while read -r map; do
    case $map in */libtracecap-*) echo loaded; exit;; esac; done </proc/self/maps' 2>&1)" = loaded ]; then
    export LD_PRELOAD="$TRACECAP_PRELOAD${LD_PRELOAD:+:$LD_PRELOAD}"
fi 2>/dev/null
unset TRACECAP_PROBE TRACECAP_PRELOAD
"#;
pub const SCRIPT_NAME: &str = "99-z-tracecap-1.sh";

pub fn carry_in(forwarded: &Forwarded, runtime: &str, command: &mut Command) {
    let preload = std::env::var("LD_PRELOAD").unwrap_or_default();
    command.env("LD_PRELOAD", preload.split([':', ' ']).filter(|path| !is_probe(path.as_bytes())).join(":"));
    // No agent can be started from inside.
    let Some(settings) = Settings::decode(&forwarded.settings).filter(|settings| !settings.is_over()) else {
        return;
    };
    if let Err(error) = agent::expect_me(&settings) {
        return complain(&error.context("the container runs untraced"));
    }
    let (probe, prefix) = (for_this_platform(&forwarded.probe), runtime.to_uppercase());
    let folder = Path::new(&probe).parent().unwrap_or(Path::new("/")).display().to_string();
    let own = format!("{folder}:{folder}:ro,{folder}/{SCRIPT_NAME}:/.singularity.d/env/{SCRIPT_NAME}:ro");
    // Apptainer takes Singularity's variables where its own are not set.
    let theirs = [format!("{prefix}_BIND"), "SINGULARITY_BIND".into()]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    let binds = theirs.into_iter().filter(|binds| !binds.is_empty()).chain([own]).join(",");
    command
        .env(format!("{prefix}_BIND"), &binds)
        .envs(std::env::var_os("SINGULARITY_BIND").map(|_| ("SINGULARITY_BIND", &binds)));
    // The values pass through a shell.
    let preload = forwarded.probe.replace('$', "\\$");
    for (name, value) in
        [("TRACECAP_PROBE", &probe), ("TRACECAP_PRELOAD", &preload), (SETTINGS_VARIABLE, &forwarded.settings)]
    {
        command.env(format!("{prefix}ENV_{name}"), value);
    }
}
