//! What the samples share.

use std::io::{Error, Result};
use std::str::FromStr;

/// On RoCE, the first entry with an IPv4 address.
pub const GID_INDEX: u32 = 1;

/// The command's nth argument, or a default.
pub fn argument<T: FromStr>(nth: usize, default: T) -> Result<T> {
    let parse =
        |word: String| word.parse().map_err(|_| Error::other(format!("cannot use the argument {word}")));
    std::env::args().nth(nth).map_or(Ok(default), parse)
}

/// Opens the device that the first argument names.
pub fn open_device() -> Result<ibverbs::Context> {
    let (name, devices) = (argument(1, String::from("rxe0"))?, ibverbs::devices()?);
    let device =
        devices.iter().find(|device| device.name().is_some_and(|found| found.to_bytes() == name.as_bytes()));
    device.ok_or_else(|| Error::other(format!("there is no RDMA device {name}")))?.open()
}
