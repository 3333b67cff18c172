//! Finds and reads the files that `-f` names.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::{Document, Error, Fault, MAX_BYTES, parse};

const EXTENSIONS: [&str; 3] = ["json", "yaml", "yml"];
const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Reads files, directories and `-` (standard input), in the order given.
///
/// A directory gives its `.yaml`, `.yml` and `.json` files by name, and with `recursive` those below it too.
pub fn read(paths: &[impl AsRef<Path>], recursive: bool) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if path == Path::new("-") {
            documents.extend(read_source("standard input", io::stdin().lock())?);
        } else if path.is_dir() {
            for file in manifest_files(path, recursive)? {
                documents.extend(read_file(&file)?);
            }
        } else {
            documents.extend(read_file(path)?);
        }
    }
    Ok(documents)
}

fn manifest_files(directory: &Path, recursive: bool) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    for entry in WalkDir::new(directory).max_depth(if recursive { usize::MAX } else { 1 }).sort_by_file_name() {
        let entry = entry.map_err(|error| {
            let place = error.path().unwrap_or(directory).display().to_string();
            Fault::Unreadable(error.into()).at(place)
        })?;
        let path = entry.into_path();
        if path.file_name().is_some_and(|name| KUSTOMIZATIONS.iter().any(|known| name == *known)) {
            return Err(Fault::Kustomization.at(path.display().to_string()));
        }
        if path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found == *known)) && !path.is_dir() {
            files.push(path);
        }
    }
    if files.is_empty() {
        return Err(Fault::EmptyDirectory.at(directory.display().to_string()));
    }
    Ok(files)
}

fn read_file(path: &Path) -> Result<Vec<Document>, Error> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| Fault::Unreadable(error).at(&name))?;
    read_source(&name, file)
}

fn read_source(name: &str, source: impl Read) -> Result<Vec<Document>, Error> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| Fault::Unreadable(error).at(name))?;
    if bytes.len() > MAX_BYTES {
        return Err(Fault::TooLarge.at(name));
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => parse(name, &text),
        (_, _, true) => Err(Fault::NotUtf8.at(name)),
    }
}
