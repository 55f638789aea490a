//! Reads a compiler's diagnostics, to find the lines that its errors are about.

use std::path::{Component, Path, PathBuf};

use super::spec::Spec;

/// One place that a compiler names in an error.
pub struct CompilerDiagnostic {
    /// A position in the list of files.
    pub file: usize,
    pub line: usize,
    /// `None` for a place that only led to an error elsewhere, such as a template's use.
    pub message: Option<String>,
    /// The number of the error that it belongs to. The error's own place comes first, then the nearest use.
    pub error: usize,
}

/// The errors in `kept_lines` that lie in one of `files`, which are absolute paths.
pub fn parse_diagnostics(spec: &Spec, kept_lines: &[String], files: &[PathBuf]) -> Vec<CompilerDiagnostic> {
    let Some(pattern) = &spec.diagnostic else { return Vec::new() };
    let output = kept_lines.join("\n");
    let (mut found, mut leading_up, mut in_error) = (Vec::new(), Vec::new(), false);
    let mut error = 0;
    for groups in pattern.captures_iter(output.as_bytes()) {
        let text = |name| groups.name(name).map(|part| String::from_utf8_lossy(part.as_bytes()).into_owned());
        let place = text("file")
            .and_then(|file| position(files, Path::new(&file)))
            .zip(text("line").and_then(|line| line.parse().ok()));
        error += usize::from(groups.name("message").is_some());
        let diagnostic = place.map(|(file, line)| CompilerDiagnostic { file, line, message: text("message"), error });
        // A compiler names related places before or after the error or the warning that they belong to.
        if groups.name("before").is_some() {
            leading_up.extend(diagnostic);
        } else if groups.name("warning").is_some() {
            in_error = false;
            leading_up = Vec::new();
        } else {
            in_error |= groups.name("message").is_some();
            let uses = leading_up.drain(..).map(|place| CompilerDiagnostic { error, ..place });
            found.extend(diagnostic.into_iter().chain(uses).filter(|_| in_error));
        }
    }
    found
}

/// Which of `files` a compiler has named. Its path is absolute, or relative to a folder that it does not name.
pub fn position(files: &[PathBuf], named: &Path) -> Option<usize> {
    let named = path_clean::clean(named);
    let named: &Path = &named
        .components()
        .skip_while(|part| matches!(part, Component::ParentDir | Component::CurDir))
        .collect::<PathBuf>();
    (0..files.len()).filter(|&index| files[index].ends_with(named)).min_by_key(|&index| files[index].as_os_str().len())
}
