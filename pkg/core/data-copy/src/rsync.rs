//! The commands that run in helper pods.
//!
//! rsync runs as a client in the destination, and the hub stands in for its remote shell. The client writes the server's
//! command as its first line. The hub runs that in the source, and from then on joins the two programs' streams.

/// Moves the session's streams to descriptors 3 and 4, for [`REMOTE_SHELL`]. rsync's own words come only at the end, so that
/// they never wait behind its data. The pause lets them reach the hub before the connection is reset.
const CLIENT: &str =
    r#"cd "$1" && shift && exec 3<&0 4>&1 </dev/null >&2 && { "$@"; echo "exit $?"; } 2>&1 | tail -n 60 && sleep 5"#;
/// It ends at once and leaves the relaying to its children, because rsync would wait for it at the end. BusyBox's `cat`
/// would lock the pipe while it waits for input, so they are `dd`.
const REMOTE_SHELL: &str =
    r#"sh -c 'shift; echo "$@" >&4; exec 5<&0 2>/dev/null; dd bs=256k <&3 4>&- 5<&- & dd bs=256k <&5 >&4 &' sh"#;
const IN_FOLDER: &str = r#"cd "$1" && shift && exec "$@""#;
/// The file system's own folder, which is not the workload's data.
const LOST_AND_FOUND: &str = "lost+found";

pub const OPTIONS: [&str; 13] = [
    "--archive",
    "--hard-links",
    "--sparse",
    "--acls",
    "--xattrs",
    // Security labels belong to the cluster.
    "--filter=+x user.*",
    "--filter=-x *",
    "--numeric-ids",
    // Without it, a user who is not root would silently become the owner of others' files.
    "--super",
    // A large file then needs no room twice, and resumes where it stopped.
    "--inplace",
    "--delete",
    "--exclude=/lost+found",
    "--no-human-readable",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Counts the bytes of the files that differ in size or time.
    Measure,
    Copy,
    /// Copies the files whose checksums differ, such as one that was written through a memory map with no new time.
    Repair,
    /// Lists what differs, by checksum.
    Verify,
}

impl Pass {
    pub fn options(self) -> &'static [&'static str] {
        match self {
            // A file may change within the second in which it was first copied, so nanoseconds count.
            Self::Measure => &["--modify-window=-1", "--dry-run", "--stats"],
            Self::Copy => &["--modify-window=-1"],
            Self::Repair => &["--checksum"],
            Self::Verify => &["--checksum", "--dry-run", "--itemize-changes", "--stats"],
        }
    }
}

fn shell(script: &str, position: usize, command: &[&str]) -> Vec<String> {
    let position = position.to_string();
    ["sh", "-c", script, "sh", &position].iter().chain(command).map(|word| (*word).to_owned()).collect()
}

/// `position` is that of the claim in its helper.
pub fn client(position: usize, pass: Pass) -> Vec<String> {
    let start = ["rsync", "--blocking-io", "--rsh", REMOTE_SHELL];
    shell(CLIENT, position, &[&start[..], &OPTIONS, pass.options(), &["source:./", "./"]].concat())
}

/// The command that the client's first `line` asks for. One member must not run anything else in another, so this returns
/// `None` unless the line asks only to be sent the claim.
pub fn server(position: usize, line: &str) -> Option<Vec<String>> {
    let words: Vec<_> = line.split(' ').collect();
    let ["rsync", "--server", "--sender", letters, options @ .., ".", "./"] = &words[..] else { return None };
    let is_known = |option: &&str| ["--numeric-ids", "--inplace", "--super", "--stats"].contains(option);
    // What follows the `e` are the client's abilities, and not options.
    let (flags, abilities) = letters.strip_prefix('-')?.split_once("e.")?;
    let are_known =
        flags.chars().all(|it| "nlHogDtpAXrcS".contains(it)) && abilities.chars().all(char::is_alphanumeric);
    (are_known && options.iter().all(is_known)).then(|| shell(IN_FOLDER, position, &words))
}

fn find(position: usize, action: &[&str]) -> Vec<String> {
    let top_level = ["find", ".", "-mindepth", "1", "-maxdepth", "1", "!", "-name", LOST_AND_FOUND];
    shell(IN_FOLDER, position, &[&top_level, action].concat())
}

/// Prints one entry, or nothing if the claim is empty.
pub fn first_entry(position: usize) -> Vec<String> {
    find(position, &["-print", "-quit"])
}

pub fn empty(position: usize) -> Vec<String> {
    find(position, &["-exec", "rm", "-rf", "{}", "+"])
}

/// Puts what was written on the disk, so that a node that dies takes none of it along.
pub fn flush(position: usize) -> Vec<String> {
    shell(IN_FOLDER, position, &["sync", "-f", "."])
}

/// What a client has printed.
#[derive(Debug)]
pub struct Output<'a> {
    code: u8,
    text: &'a str,
}

impl<'a> Output<'a> {
    /// Returns `None` until the client has ended.
    pub fn parse(printed: &'a str) -> Option<Self> {
        let (text, code) = printed.strip_suffix('\n')?.rsplit_once("exit ")?;
        Some(Self { code: code.parse().ok()?, text })
    }

    /// Returns why the pass failed. Files may vanish under a workload that `serves`.
    pub fn check(&self, serves: bool) -> Result<(), String> {
        // A helper that is not root cannot change the volume's top folder, and need not.
        let is_about_top = |line: &&str| line.contains(r#"/.""#) && line.ends_with("Operation not permitted (1)");
        let complaints = || self.text.lines().filter(|line| line.starts_with("rsync:"));
        let cause = complaints().find(|line| !is_about_top(line));
        match (self.code, cause) {
            (0, _) => Ok(()),
            (24, _) if serves => Ok(()),
            (23, None) if complaints().next().is_some() => Ok(()),
            (127, _) => {
                Err("the helper's image has no rsync; set the hub's --data-copy-image to one that has".to_owned())
            }
            (_, Some(cause)) => Err(format!("{cause}{}", advice(cause))),
            (code, None) => Err(format!("rsync ended with {code}: {}", self.text.lines().next().unwrap_or_default())),
        }
    }

    /// The bytes that a copy would send at most. Only a pass that asks for statistics, and has ended well, gives them.
    pub fn bytes_to_send(&self) -> Option<u64> {
        let (_, rest) = self.text.split_once("Total transferred file size: ")?;
        rest.split(' ').next()?.parse().ok().filter(|_| self.code == 0)
    }

    /// The last path that a verification found to differ, apart from the volume's top folder.
    pub fn difference(&self) -> Option<&'a str> {
        let listed = self.text.split("Number of files: ").next()?.lines();
        let paths = listed
            .filter(|line| !line.is_empty())
            .map(|line| line.split_once(' ').map_or(line, |it| it.1.trim_start()));
        paths.rev().find(|path| *path != "./")
    }
}

fn advice(complaint: &str) -> &'static str {
    if complaint.contains("No space left") || complaint.contains("quota exceeded") {
        ". The destination is full; give its claim a larger size, for example with an override"
    } else if complaint.contains("Permission denied") || complaint.contains("not permitted") {
        ". To copy other users' files, the helper must run as root, which the Pod Security level baseline allows"
    } else {
        ""
    }
}
