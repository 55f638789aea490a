//! Failures that are the machine's and not a mutant's: a full disk, or a compiler that the system killed.

use std::sync::LazyLock;

use regex::Regex;

use crate::process::{End, Finished};
use crate::source::SystemError;

/// How often a build is tried before such a fault counts as lasting.
pub const TRIES: usize = 3;

/// How gcc, clang, cargo and rustc report a child that was killed from outside.
static KILLED_COMPILER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?:Killed|Terminated) signal terminated program|ld terminated with signal (?:9|15)\b|unable to execute command: (?:Killed|Terminated)|\(signal: (?:9|15)\b|signal: 9 \(SIGKILL\)";
    Regex::new(pattern).expect("a valid regex")
});

/// The system's words for a failing disk, and those of shells and of make for a killed child.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"No space left on device|Disk quota exceeded|Input/output error|^Killed$|\] (?:Killed|Error 137)$|\d+ Killed\b|\[code=137\]";
    Regex::new(pattern).expect("a valid regex")
});

/// What a busy machine can cause, and so can a mutant that the build runs.
static SHORTAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"Cannot allocate memory|Too many open files|fork.*Resource temporarily unavailable|Cannot fork|out of memory allocating";
    Regex::new(pattern).expect("a valid regex")
});

/// A line of source that a compiler quotes, or a diagnostic that may quote a string from it.
static QUOTATION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\s*\d*\s*\||"[^"]*(?:space left|quota|output error|allocate memory|open files)[^"]*""#)
        .expect("a valid regex")
});

fn line_with(pattern: &Regex, output: &str) -> Option<String> {
    output.lines().find(|line| pattern.is_match(line) && !QUOTATION.is_match(line)).map(|line| line.trim().to_owned())
}

/// The cause, if the machine made this build fail.
pub fn of_build(built: &Finished) -> Option<String> {
    match built.end {
        End::Signalled(libc::SIGKILL | libc::SIGTERM) | End::Exited(137 | 143) => Some("it was killed".into()),
        End::Exited(1..) | End::Signalled(_) => {
            line_with(&KILLED_COMPILER, &built.output).or_else(|| line_with(&FAILURE, &built.output))
        }
        _ => None,
    }
}

/// Whether a failed build is worth one more try, although its failure may be the mutant's.
pub fn is_shortage(built: &Finished) -> bool {
    !built.succeeded() && line_with(&SHORTAGE, &built.output).is_some()
}

/// The same as [`of_build`] for a test command that builds too.
pub fn of_building_tests(finished: &Finished, did_not_build: bool) -> Option<String> {
    if did_not_build {
        return of_build(finished);
    }
    // Cargo reports a test that was killed as it does a compiler.
    let is_compilers = |line: &String| !finished.succeeded() && !line.contains("(signal: ");
    line_with(&KILLED_COMPILER, &finished.output).filter(is_compilers)
}

/// The error for a fault that has come back in every try.
pub fn lasting(cause: String) -> SystemError {
    let cause = format!("the machine failed it in {TRIES} tries: {cause}");
    SystemError { action: "finish the build".into(), cause: std::io::Error::other(cause) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_machines_failures_are_faults() {
        for (output, is_fault) in [
            ("g++: fatal error: Killed signal terminated program cc1plus", true),
            ("a.cpp:9:1: fatal error: error writing to /tmp/cc.s: No space left on device", true),
            ("  process didn't exit successfully: `rustc --crate-name a` (signal: 9, SIGKILL: kill)", true),
            ("make: *** [Makefile:2: a.o] Killed", true),
            ("a.cpp:1:5: error: invalid operands\n    1 |   return \"No space left on device\" - x;", false),
            ("a.cpp:1:5: error: invalid operands\n  return \"No space left on device\" - x;", false),
            ("a.cpp:1:5: error: 'Killed' was not declared in this scope", false),
        ] {
            let built = Finished { output: output.into(), ..Finished::bare(End::Exited(1)) };
            assert_eq!(of_build(&built).is_some(), is_fault, "{output}");
        }
    }
}
