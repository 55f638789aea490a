//! The likely cause when the unmutated code does not build or pass.

use std::path::Path;

use crate::framework::regex;

/// Regexes for the output of a command, each with a sentence in which `$1` is its group.
const CAUSES: [(&str, &str); 11] = [
    (r"there is no package called .([\w.]+)", "The R package $1 is missing: install.packages(\"$1\")"),
    (
        r#"The package ["`]?([\w.]+)["`]? .*(?:is|are) required"#,
        "The R package $1 is missing: install.packages(\"$1\")",
    ),
    (r"Could NOT find (\w+)", "CMake cannot find $1: install it with its development files"),
    (r#"configuration file provided by\s+"(\w+)""#, "CMake cannot find $1: install it with its development files"),
    (r#"(?:Dependency|Program) ["']([^"']+)["'] not found"#, "Meson cannot find $1: install it"),
    (
        r"fatal error: '?([\w./+-]+)(?:: No such file|' file not found)",
        "The header $1 is missing: install the library that has it",
    ),
    (r"cannot find -l([\w.+-]+)", "The library $1 is missing: install it with its development files"),
    (r"Could not resolve host: ([\w.-]+)", "A download from $1 has failed"),
    (r#"(?:Class|Interface|Trait) ["']([\w\\]+)["'] not found"#, "PHP cannot load $1: run `composer install`"),
    (r"(could not find driver|Connection refused|database \S+ does not exist)", "A database is not ready: $1"),
    (
        r"(No tests were found|No tests defined)",
        "No test is registered: add the option that turns the tests on to `setup`, or set `test`",
    ),
];

/// One sentence, for a command that was run in a copy of `dir`.
pub fn likely_cause(dir: &Path, output: &str) -> Option<String> {
    let explain = |(pattern, sentence): &(&str, &str)| {
        let mut text = String::new();
        regex(pattern).captures(output)?.expand(sentence, &mut text);
        Some(text)
    };
    let lacks_vendor = dir.join("composer.json").exists() && !dir.join("vendor/autoload.php").exists();
    if lacks_vendor && regex(r"vendor/|not found").is_match(output) {
        return Some("There is no vendor/ folder: run `composer install`".into());
    }
    let is_workspace = crate::framework::cargo::manifest(dir).is_some_and(|keys| keys.contains_key("workspace"));
    if let Some(groups) = regex(r"could not compile `([\w-]+)`").captures(output).filter(|_| is_workspace) {
        return Some(format!(
            "If you do not need the package {}, choose others with -p NAME, or set `test`",
            &groups[1]
        ));
    }
    let submodule =
        empty_submodule(dir).map(|path| format!("The submodule {path} is empty: run `git submodule update --init`"));
    submodule.or_else(|| CAUSES.iter().find_map(explain))
}

fn empty_submodule(dir: &Path) -> Option<String> {
    let top = dir.ancestors().find(|folder| folder.join(".gitmodules").exists() || folder.join(".git").exists())?;
    let modules = std::fs::read_to_string(top.join(".gitmodules")).ok()?;
    let paths = modules.lines().filter_map(|line| line.trim().strip_prefix("path")?.trim().strip_prefix('='));
    let is_empty = |path: &&str| !top.join(path).read_dir().is_ok_and(|mut entries| entries.next().is_some());
    paths.map(str::trim).find(is_empty).map(str::to_owned)
}
