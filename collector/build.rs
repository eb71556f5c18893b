//! Builds the probe, so that the executable can carry it.

use std::{env, path::PathBuf, process::Command};

fn main() {
    let variable = |name| env::var(name).expect("cargo sets it");
    let (target, folder) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("probe"));
    // `scripts/release` links against an older glibc.
    let link_arguments = env::var("TRACECAP_PROBE_LINK").unwrap_or_default();
    println!("cargo::rerun-if-env-changed=TRACECAP_PROBE_LINK");
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--locked", "--package", "tracecap-probe", "--profile", "probe", "--target", &target])
        // The outer build holds the lock on its own folder.
        .arg("--target-dir")
        .arg(&folder)
        .arg("--")
        .args(link_arguments.lines())
        // Clippy checks the probe as a member of the workspace.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cargo starts");
    assert!(status.success(), "the probe did not build");
    println!(
        "cargo::rustc-env=PROBE_PATH={}",
        folder.join(target).join("probe/libtracecap_probe.so").display()
    );
    for source in ["probe", "../schemas/wire"] {
        println!("cargo::rerun-if-changed={source}");
    }
}
