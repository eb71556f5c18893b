//! Archives in a bucket. A file is fetched when a query first needs it, and verified like a local one.

use crate::RUNTIME;
use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use itertools::Itertools;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig, path::Path as StorePath};
use rayon::prelude::*;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tracecap_schemas::archive::{PACKED, layout};
use tracecap_schemas::{Archive, files, scratch};

const SCHEME: &str = "s3://";
/// Opening is mostly waiting for the network.
const AT_ONCE: usize = 32;

pub fn is_url(path: &Path) -> bool {
    path.to_str()
        .and_then(|text| text.get(..SCHEME.len()))
        .is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
}

/// The `AWS_` variables, and behind them the profile in the files of AWS's own tools.
fn settings() -> AmazonS3Builder {
    let (mut builder, variable) = (AmazonS3Builder::from_env(), |name| std::env::var(name).ok());
    let (profile, has_keys) = (
        variable("AWS_PROFILE").unwrap_or("default".into()),
        builder.get_config_value(&Key::AccessKeyId).is_some(),
    );
    for (name, file) in [("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")] {
        let path =
            variable(name).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".aws").join(file)));
        let sections =
            path.and_then(|path| configparser::ini::Ini::new_cs().load(path).ok()).unwrap_or_default();
        let entries =
            sections.get(&profile).or(sections.get(&format!("profile {profile}"))).into_iter().flatten();
        for (key, value) in
            entries.filter_map(|(name, value)| Some((name.parse::<Key>().ok()?, value.as_ref()?)))
        {
            let is_credential = matches!(key, Key::AccessKeyId | Key::SecretAccessKey | Key::Token);
            if builder.get_config_value(&key).is_none() && !(is_credential && has_keys) {
                builder = builder.with_config(key, value);
            }
        }
    }
    let is_plain =
        builder.get_config_value(&Key::Endpoint).is_some_and(|endpoint| endpoint.starts_with("http://"));
    builder.with_allow_http(is_plain).with_retry(RetryConfig { max_retries: 3, ..Default::default() })
}

fn fetch(store: &dyn ObjectStore, key: &str, to: &Path) -> Result<()> {
    let work = async {
        let (mut file, mut pieces) =
            (files::unnamed_beside(to)?, store.get(&StorePath::parse(key)?).await?.into_stream());
        while let Some(piece) = pieces.try_next().await? {
            file.write_all(&piece)?;
        }
        anyhow::Ok(file.persist(to).map(drop)?)
    };
    RUNTIME.block_on(work).with_context(|| format!("cannot fetch {key}"))
}

/// The archives at or below a URL.
pub fn open_all(url: &str) -> Result<Vec<Result<Archive>>> {
    let (bucket, prefix) = url[SCHEME.len()..].split_once('/').unwrap_or((&url[SCHEME.len()..], ""));
    let (store, prefix): (Arc<dyn ObjectStore>, _) =
        (Arc::new(settings().with_bucket_name(bucket).build()?), StorePath::parse(prefix)?);
    let listed: Vec<_> = RUNTIME
        .block_on(store.list(Some(&prefix)).try_collect())
        .with_context(|| format!("cannot list {url}; check the AWS settings"))?;
    let objects = listed.iter().map(|object| (object.location.as_ref(), object.size)).sorted().collect_vec();
    let folders = objects
        .iter()
        .filter_map(|(key, _)| key.strip_suffix(layout::MARKER))
        .filter(|folder| folder.is_empty() || folder.ends_with('/'));
    let is_one_file = objects.is_empty() && RUNTIME.block_on(store.head(&prefix)).is_ok();
    let packed = objects
        .iter()
        .map(|(key, _)| *key)
        .filter(|key| Path::new(key).extension().is_some_and(|extension| extension == PACKED));
    let found = folders.chain(packed).chain(is_one_file.then_some(prefix.as_ref())).collect_vec();
    ensure!(!found.is_empty(), "there is no archive at or below {url}");
    let open = |key: &&str| {
        let (url, (own, store)) = (format!("{SCHEME}{bucket}/{key}"), (key.to_string(), store.clone()));
        let opened = if key.is_empty() || key.ends_with('/') {
            let below = objects[objects.partition_point(|object| object.0 < *key)..]
                .iter()
                .map_while(|(name, size)| Some((name.strip_prefix(key)?.into(), *size)));
            Archive::open_remote(
                &url,
                below.collect(),
                Box::new(move |file, to| fetch(&*store, &format!("{own}{}", file.display()), to)),
            )
        } else {
            let folder = scratch::folder()?;
            fetch(&*store, key, &folder.path().join(PACKED))
                .and_then(|()| Archive::open(&folder.path().join(PACKED)))
                .map(|mut archive| {
                    archive.path = url.clone().into();
                    archive
                })
        };
        opened.with_context(|| format!("cannot open {url}"))
    };
    Ok(rayon::ThreadPoolBuilder::new()
        .num_threads(AT_ONCE.min(found.len()))
        .build()?
        .install(|| found.par_iter().map(open).collect()))
}
