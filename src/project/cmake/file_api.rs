//! CMake's file API, through which it describes the targets of a build folder.

use std::path::{Path, PathBuf};

use path_clean::PathClean;
use serde_json::Value;

use crate::process::CommandLine;
use crate::project::native::Target;
use crate::project::{Probe, text_of};

pub struct Described {
    pub target: Target,
    /// For an executable, its path from the build folder.
    pub program: Option<PathBuf>,
}

/// Runs a command that configures `folder`, and returns its targets if it succeeds.
pub fn configure(dir: &Path, folder: &str, command: &CommandLine, probe: &mut dyn Probe) -> Option<Vec<Described>> {
    let api = dir.join(folder).join(".cmake/api/v1");
    let script = r#"mkdir -p "$0" && : >"$0/codemodel-v2""#;
    probe.run(dir, &CommandLine::of(["sh", "-c", script, &format!("{folder}/.cmake/api/v1/query/client-mutate")]))?;
    probe.run(dir, command)?;

    let replies = probe.copy_of(&api.join("reply"));
    let read = |name: &str| serde_json::from_str::<Value>(&text_of(&replies.join(name))).ok();
    // Of several indexes, the one whose name sorts last is the current one.
    let names = replies.read_dir().ok()?.flatten().map(|file| file.file_name().to_string_lossy().into_owned());
    let index = read(&names.filter(|name| name.starts_with("index-")).max()?)?;
    let model = read(index["reply"]["client-mutate"]["codemodel-v2"]["jsonFile"].as_str()?)?;
    let top = Path::new(model["paths"]["source"].as_str()?);

    let mut described = Vec::new();
    for entry in model["configurations"][0]["targets"].as_array()? {
        let target = read(entry["jsonFile"].as_str()?)?;
        let kind = target["type"].as_str()?;
        let paths = target["sources"].as_array().into_iter().flatten().filter_map(|source| source["path"].as_str());
        let sources = paths.map(|path| probe.original_of(&top.join(path).clean())).collect();
        let program = target["artifacts"][0]["path"].as_str().filter(|_| kind == "EXECUTABLE").map(PathBuf::from);
        // A program outside the build folder has an absolute path.
        let program = program.map(|path| {
            if path.is_absolute() {
                crate::discover::files::relative(&dir.join(folder), &probe.original_of(&path)).into()
            } else {
                path
            }
        });
        if kind != "UTILITY" {
            let (name, is_library) = (target["name"].as_str()?.to_owned(), kind != "EXECUTABLE");
            described.push(Described { target: Target { name, is_library, sources }, program });
        }
    }
    Some(described)
}
