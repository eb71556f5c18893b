//! The encoding of what the analyzer keeps in an archive. A damaged piece does not decode, and is worked out again.

use serde::{Serialize, de::DeserializeOwned};

/// No piece is larger, so a damaged one cannot ask for more.
const MAX_BYTES: usize = 1 << 30;

pub fn name(kind: &str) -> String {
    format!("{kind}.{}", env!("ANALYZER_VERSION"))
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    compress(&postcard::to_stdvec(value).expect("it is plain data"))
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(&decompress(bytes)?).ok()
}

pub fn compress(bytes: &[u8]) -> Vec<u8> {
    let compress = || {
        let mut compressor = zstd::bulk::Compressor::new(1)?;
        compressor.include_checksum(true)?;
        compressor.compress(bytes)
    };
    compress().expect("only a lack of memory fails here")
}

pub fn decompress(bytes: &[u8]) -> Option<Vec<u8>> {
    let length = zstd::zstd_safe::get_frame_content_size(bytes).ok()??;
    zstd::bulk::decompress(bytes, usize::try_from(length).ok().filter(|&length| length <= MAX_BYTES)?).ok()
}
