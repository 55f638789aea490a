//! The profile with which `sandbox-exec` confines a command on macOS. A later rule overrides an earlier one.

use std::ffi::OsString;

use crate::process::confine::Confinement;

const RULES: &str = r#"(version 1)
(allow default)
(deny signal)
(allow signal (target same-sandbox))
(deny file-write*)
(allow file-write-data (regex #"^/dev/(null|zero|random|urandom|ptmx|dtracehelper|stdout|stderr|fd/[0-9]+)$"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
"#;

/// The arguments of `sandbox-exec` that go before the command. Paths are parameters, so none is read as a rule.
pub fn arguments(confinement: &Confinement, is_observed: bool) -> Vec<OsString> {
    let (mut profile, mut arguments) = (RULES.to_owned(), Vec::new());
    if !confinement.has_network {
        // Nothing reports a refused connection, and tests might skip what needs it. So the unmutated tests are ended
        // at their first, and are then run again with the network.
        let penalty = if is_observed { " (with send-signal SIGKILL)" } else { "" };
        profile += &format!("(deny network-outbound{penalty})\n");
        profile += "(allow network-outbound (literal \"/private/var/run/syslog\"))\n";
    }
    for (number, path) in confinement.changeable().enumerate() {
        let below = format!("(subpath (param \"P{number}\"))");
        profile += &format!("(allow file-write* {below})\n(allow network-outbound (remote unix-socket {below}))\n");
        let mut parameter = OsString::from(format!("P{number}="));
        parameter.push(path);
        arguments.extend(["-D".into(), parameter]);
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_changeable_paths_are_opened_and_each_stays_text() {
        let odd = r#"/copy "a") (allow file-write*"#;
        let confinement = Confinement {
            copies: vec![(odd.into(), "/project".into())],
            writable: vec!["/data".into()],
            support: vec!["/support".into()],
            ..Confinement::default()
        };
        let words = Vec::from_iter(arguments(&confinement, false).into_iter().map(|word| word.into_string().unwrap()));
        assert_eq!(words[..5], ["-D", &format!("P0={odd}"), "-D", "P1=/data", "-p"]);
        let added = Vec::from_iter(words[5].strip_prefix(RULES).unwrap().lines());
        assert_eq!((added.len(), added[0]), (6, "(deny network-outbound)"));
        assert_eq!(added[4], r#"(allow file-write* (subpath (param "P1")))"#);
    }

    #[test]
    fn an_observed_command_is_ended_when_it_connects_unless_it_may() {
        let added = |has_network| {
            let profile = arguments(&Confinement { has_network, ..Confinement::default() }, true).remove(1);
            profile.to_str().unwrap().strip_prefix(RULES).unwrap().lines().next().map(str::to_owned)
        };
        assert_eq!(added(false).unwrap(), "(deny network-outbound (with send-signal SIGKILL))");
        assert_eq!(added(true), None);
    }
}
