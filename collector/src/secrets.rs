//! Keeps what looks like a secret out of the archive.

const SECRET_WORDS: [&str; 9] = [
    "passw",
    "passphrase",
    "secret",
    "token",
    "credential",
    "apikey",
    "jwt",
    "cookie",
    "precondition_transports",
];
/// These are secret only as whole words: `pkey` names an InfiniBand partition.
const SECRET_SHORT_WORDS: [&str; 4] = ["key", "pass", "pwd", "auth"];
const HIDDEN: &str = "<hidden>";

fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
        || name.split(|c: char| !c.is_alphanumeric()).any(|word| SECRET_SHORT_WORDS.contains(&word))
}

fn without_url_password(text: &str) -> String {
    let parts = text.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?)));
    match parts {
        Some((scheme, (user, rest))) if user.contains(':') && !user.contains('/') => {
            format!("{scheme}://{HIDDEN}@{rest}")
        }
        _ => text.into(),
    }
}

/// A setting's value as it may be recorded.
pub fn value(name: &str, value: &str) -> String {
    if is_secret_name(name) { HIDDEN.into() } else { words(value.split(' ')).join(" ") }
}

fn words<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut follows_secret_option = false;
    let hide = |word: &str| {
        let is_secret_option = word.starts_with('-') && !word.contains(['=', ' ']) && is_secret_name(word);
        match (std::mem::replace(&mut follows_secret_option, is_secret_option), word.split_once('=')) {
            (true, _) if !word.starts_with('-') => HIDDEN.into(),
            // A script, as after `sh -c`.
            _ if word.contains(' ') => value("", word),
            (_, Some((name, _))) if is_secret_name(name) => format!("{name}={HIDDEN}"),
            _ => without_url_password(word),
        }
    };
    words.map(hide).collect()
}

/// A command line as it may be recorded, quoted as for a shell.
pub fn command_line(arguments: &[impl AsRef<std::ffi::OsStr>]) -> String {
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.as_ref().to_string_lossy()).collect();
    let is_plain = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "%+,-./:=@_".contains(c))
    };
    let quote = |word: String| match shlex::try_quote(&word) {
        Ok(quoted) if !is_plain(&word.replace(HIDDEN, "_")) => quoted.into_owned(),
        _ => word,
    };
    words(arguments.iter().map(AsRef::as_ref)).into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_are_hidden_and_the_rest_is_kept() {
        let line = [
            "app",
            "--api-key",
            "k1",
            "-x",
            "DB_PASSWORD=k2",
            "s3://me:k3@store/x",
            "-np",
            "2",
            "a --token k4",
        ];
        assert_eq!(
            super::command_line(&line),
            "app --api-key <hidden> -x DB_PASSWORD=<hidden> s3://<hidden>@store/x -np 2 'a --token <hidden>'"
        );
        assert_eq!(super::value("SLURM_JWT", "k5"), "<hidden>");
        assert_eq!(super::value("UCX_IB_PKEY", "0x7fff"), "0x7fff");
    }
}
