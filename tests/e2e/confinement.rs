//! No mutant can harm the machine. Each mutant here aims only at folders, processes and servers that its test made.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;

use crate::support::{Project, Service, System};

/// A project whose killed mutants go on to run `harm`, with a home folder of its own.
fn harmful(system: System, harm: &str) -> Project {
    let mut project = Project::price("sh test.sh");
    project.write("test.sh", format!("php test.php || {{ {harm}; exit 1; }}"));
    project.write("../home/letter", "dear");
    project.env.insert("HOME".into(), project.outside("home").display().to_string());
    project.system = system;
    project
}

#[test]
fn no_mutant_changes_a_file_outside_its_copy() {
    needs!("php");
    for system in System::all() {
        let harm = "chmod 0 $HOME/letter; touch $OUT/project/test.php; echo x >>$HOME/letter; touch $OUT/litter; mv $HOME $OUT/moved; rm -rf $OUT/project $OUT/cache $HOME";
        let project = harmful(system, harm);
        // What one mutant has destroyed must be back for the next.
        project.write(
            "test.sh",
            format!("[ \"$(cat $HOME/letter)\" = dear -a ! -e $OUT/litter ] || exit 1\n{}", project.read("test.sh")),
        );
        let before = project.state();
        for mode in ["", "--plain"] {
            project.run(mode).has_weak_verdicts();
        }
        assert!(project.state() == before, "{system:?}");
        assert_eq!(
            project.sh("ls $OUT | grep -vx mutate; stat -c %a $HOME/*; cat $HOME/*"),
            "cache\nhome\nproject\n644\ndear",
            "{system:?}"
        );
    }
}

#[test]
fn setup_and_build_are_confined_too() {
    needs!("php");
    for system in System::both() {
        let project = harmful(system, ":");
        project
            .append("mutate.toml", "setup = 'touch $OUT/a $OUT/project/a; true'\nbuild = 'rm -f $HOME/letter; true'\n");
        project.run("").has_weak_verdicts();
        assert_eq!(project.sh("cat $HOME/letter; find $OUT/ -maxdepth 2 -name a"), "dear", "{system:?}");
    }
}

#[test]
fn writes_outside_go_to_a_private_layer_that_is_put_right_after_each_mutant() {
    needs!("php");
    for system in System::both().filter(|system| system.has_namespaces) {
        let project = harmful(system, "echo wrong >$HOME/installed; rm -r $HOME/papers; mkdir $HOME/papers");
        project.write("../home/papers/deep/one", "1");
        project.append("mutate.toml", "setup = 'echo right >$HOME/installed'\n");
        let checks =
            "set -e; grep -q right $HOME/installed; grep -q 1 $HOME/papers/deep/one; mkdir $HOME/.cache $OUT/fixed";
        project.write("test.sh", format!("{checks}\n{}", project.read("test.sh")));
        project.agreed("").has_weak_verdicts();
        assert_eq!(project.sh("ls -A $HOME"), "letter\npapers\n");
    }
}

#[test]
fn a_refused_write_names_its_path_and_the_key_that_allows_it() {
    needs!("php");
    for system in System::both().filter(|system| !system.has_namespaces) {
        let project = harmful(system, ":");
        project.write(
            "test.sh",
            "php -r 'exit(@file_put_contents(getenv(\"HOME\") . \"/log\", 1) ? 0 : 1);' && php test.php",
        );
        project.mutate("run").exits(3).says(&project.outside("home/log").display().to_string()).says("`writable`");
        project.append("mutate.toml", "writable = ['~']\n");
        project.run("").has_weak_verdicts();
        assert_eq!(project.sh("cat $HOME/log"), "1");
    }
}

#[test]
fn writable_paths_must_exist_outside_the_project() {
    for (path, complaint) in [("../nowhere", "must exist"), (".", "is in the project")] {
        let project = Project::price("true");
        project.append("mutate.toml", &format!("writable = ['{path}']\n"));
        project.mutate("run").exits(2).says(complaint).says("mutate.toml:3");
    }
}

#[test]
fn with_neither_mechanism_only_the_user_can_turn_confinement_off() {
    needs!("php");
    let project =
        harmful(System { has_namespaces: false, has_landlock: false, ..System::default() }, "touch $OUT/litter");
    project.mutate("run").exits(2).says("confine = false");
    project.append("mutate.toml", "confine = false\n");
    project.run("").has_weak_verdicts();
    assert!(project.outside("litter").exists());
}

#[test]
fn a_mutant_reaches_no_socket_of_the_machine() {
    needs!("php");
    for system in System::all() {
        let project = harmful(system, "php call.php");
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let unix = UnixListener::bind(project.outside("socket")).unwrap();
        let places = format!(
            "'tcp://{}', 'udp://{}', 'unix://{}'",
            tcp.local_addr().unwrap(),
            udp.local_addr().unwrap(),
            project.outside("socket").display()
        );
        project.write(
            "call.php",
            format!(
                "<?php foreach ([{places}] as $place) ($line = @stream_socket_client($place)) && fwrite($line, 'x');"
            ),
        );
        project.run("").has_weak_verdicts();
        tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true)).unwrap();
        assert_eq!([tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok(), unix.accept().is_ok()], [false; 3], "{system:?}");
    }
}

#[test]
fn tests_that_need_a_service_get_it_even_if_they_would_skip_or_wait() {
    needs!("php");
    for system in System::both() {
        let (project, service) = (harmful(system, ":"), Service::start());
        let _unix = UnixListener::bind(project.outside("socket")).unwrap();
        let (tcp, unix) =
            (format!("tcp://127.0.0.1:{}", service.port), format!("unix://{}", project.outside("socket").display()));
        for (place, otherwise) in [(&tcp, "exit 1"), (&tcp, "exit 0"), (&tcp, "sleep 600"), (&unix, "exit 0")] {
            project.write(
                "test.sh",
                format!("php -r 'exit(@stream_socket_client(\"{place}\") ? 0 : 1);' || {otherwise}; php test.php"),
            );
            let ran = project.run("--rule comparison").judged(">=", ">", "survived").judged(">=", "<=", "killed");
            ran.says("can reach the network").says(place.split_once("//").unwrap().1);
        }
    }
}

#[test]
fn a_service_that_is_given_the_working_folder_works_on_the_copy() {
    needs!("php");
    for key in ["build", "test"] {
        let (project, daemon) = (harmful(System::default(), ":"), TcpListener::bind("127.0.0.1:0").unwrap());
        let call = format!(
            "<?php $line = fsockopen('127.0.0.1', {}) or exit(1); fwrite($line, getcwd() . \"\\n\"); fgets($line);",
            daemon.local_addr().unwrap().port()
        );
        std::thread::spawn(move || {
            for caller in daemon.incoming().flatten() {
                let folder = PathBuf::from(BufReader::new(&caller).lines().next().unwrap().unwrap());
                std::fs::copy(folder.join("price.php"), folder.join("made.php")).unwrap();
            }
        });
        project.write("call.php", call);
        project.write("test.php", project.read("test.php").replace("price.php", "made.php"));
        match key {
            "build" => project.append("mutate.toml", "build = 'php call.php'\n"),
            _ => project.write("test.sh", "php call.php && php test.php"),
        }
        let before = project.state();
        project.run("").has_weak_verdicts();
        assert!(project.state() == before, "{key}");
    }
}

#[test]
fn tests_may_rename_a_temporary_folder_into_the_project() {
    needs!("php");
    let project = harmful(System::default(), ":");
    project.write(
        "test.sh",
        "mkdir $TMPDIR/a && php -r 'exit(rename(getenv(\"TMPDIR\") . \"/a\", \"a\") ? 0 : 1);' && php test.php",
    );
    project.run("").has_weak_verdicts();
}

#[test]
fn an_ordinary_user_can_write_where_the_system_lets_everyone() {
    needs!("php", "/var/tmp", "/var/lib/php/sessions");
    for system in System::all().filter(|system| system.has_namespaces) {
        let project = harmful(system, ":");
        project.write("test.sh", "mktemp -p /var/tmp && mktemp -p /var/lib/php/sessions && php test.php");
        project.run("").has_weak_verdicts();
    }
}

#[test]
fn tests_may_run_a_server_of_their_own_and_stay_isolated() {
    needs!("php");
    for system in System::both() {
        let project = harmful(system, ":");
        // Only namespaces give each worker a loopback.
        let port = if system.has_namespaces { 29417 } else { 0 };
        let serve = format!(
            "<?php $server = stream_socket_server('tcp://127.0.0.1:{port}') or exit(1); usleep(50000);\n\
             stream_socket_client('tcp://' . stream_socket_get_name($server, false)) or exit(1);"
        );
        project.write("serve.php", serve);
        project.write("test.sh", "php serve.php && php test.php");
        let ran = project.run("").has_weak_verdicts();
        assert_eq!(ran.stderr.lines().filter(|line| line.starts_with("note:")).collect::<Vec<_>>(), [""; 0]);
    }
}

#[test]
fn a_mutant_can_signal_only_its_own_processes() {
    needs!("php");
    for system in System::all() {
        let project = harmful(system, "kill -9 $VICTIM $SUPERVISOR");
        let mut victim = project.command("sleep").arg("120").spawn().unwrap();
        project.write("test.sh", format!("VICTIM={}; {}", victim.id(), project.read("test.sh")));
        project.write("mutate.toml", "sources = ['price.php']\ntest = 'SUPERVISOR=$PPID sh test.sh'");
        project.run("").has_weak_verdicts();
        assert!(victim.try_wait().unwrap().is_none(), "{system:?}");
        victim.kill().and_then(|()| victim.wait()).unwrap();
    }
}

#[test]
fn runaway_forking_and_writing_end_as_the_mutants_verdict() {
    needs!("php");
    let forks = "for i in $(seq 1500); do sleep 60 & done; wait";
    let writes = "head -c 3G /dev/zero >flood; sleep 60";
    for system in System::both() {
        for (runaway, reason) in [(forks, "started too many processes"), (writes, "wrote too much to disk")] {
            let project = harmful(system, runaway);
            let ran = project
                .run("--rule comparison --timeout 50s")
                .judged(">=", "<=", "killed")
                .judged(">=", ">", "survived");
            assert_eq!(ran.mutant(">=", "<=")["reason"], format!("the tests {reason}"), "{system:?}");
            assert_eq!((project.processes(), project.sh("find $OUT/ -name flood").as_str()), (0, ""));
        }
    }
}

#[test]
fn tests_keep_the_users_id_and_may_rename_a_folder() {
    needs!("php");
    for system in System::all() {
        let project = harmful(system, ":");
        project.write("data/file", "");
        let id = project.sh("id -u; id -g").replace('\n', " ");
        let checks =
            format!("[ \"$(id -u) $(id -g) \" = '{id}' ] && php -r 'exit(rename(\"data\", \"moved\") ? 0 : 1);'");
        project.write("test.sh", format!("{checks} && php test.php"));
        project.run("").has_weak_verdicts();
    }
}

#[test]
fn cleaning_up_follows_no_link() {
    needs!("php");
    for system in System::all() {
        for setting in ["", "confine = false\n"] {
            let project = harmful(system, "rm -r $TMPDIR data; ln -s $HOME $TMPDIR; ln -s $HOME data");
            project.write("data/letter", "other");
            project.append("mutate.toml", setting);
            project.run("").has_weak_verdicts();
            assert_eq!(project.sh("cat $HOME/*"), "dear");
        }
    }
}

#[test]
fn a_mutant_that_clears_our_temporary_files_causes_no_false_kills() {
    needs!("g++");
    let source = "int twice(int a) { return a > 5 ? a * 2 : a; }\n";
    let test = "#include <cstdlib>\nint twice(int);\nint main() { return twice(9) == 18 ? 0 : 1 + std::system(\"rm -rf $OUT/temp/*/*\") % 2; }";
    let config = "sources = ['a.cpp']\nbuild = 'g++ a.cpp t.cpp'\ntest = './a.out'";
    let mut project =
        Project::new(&[("a.cpp", source), ("t.cpp", test), ("mutate.toml", config), ("../temp/.keep", "")]);
    project.env.insert("TMPDIR".into(), project.outside("temp").display().to_string());
    project.agreed("").judged(">", ">=", "survived").judged(">", "<", "killed");
}

#[test]
fn what_an_unmutated_build_downloads_is_kept_for_all_and_safe_from_mutants() {
    needs!("php");
    for system in System::both() {
        let mut project = harmful(system, "rm -f $COMPOSER_CACHE_DIR/package");
        project.env.insert("COMPOSER_CACHE_DIR".into(), project.outside("downloads").display().to_string());
        project.write("composer", "[ -e $COMPOSER_CACHE_DIR/package ] || echo >>$COMPOSER_CACHE_DIR/package");
        project.append("mutate.toml", "setup = 'sh composer'\n");
        project.write("test.sh", format!("[ -e $COMPOSER_CACHE_DIR/package ] || exit 1; {}", project.read("test.sh")));
        for jobs in ["-j1", "-j2"] {
            project.run(jobs).has_weak_verdicts();
        }
        assert_eq!(project.count("downloads/package"), 1, "{system:?}");
    }
}

#[test]
#[ignore = "slow"]
fn compiled_languages_keep_their_shortcuts_however_they_are_confined() {
    needs!("cmake", "g++");
    for example in ["cpp-cmake", "rust-shipping"] {
        let judge = |system| {
            let mut project = Project::example(example);
            project.system = system;
            let ran = project.run("--sample 6");
            let notes: Vec<String> =
                ran.stderr.lines().filter(|line| line.starts_with("note:")).map(Into::into).collect();
            (ran.values("status"), ran.values("reached"), notes)
        };
        let with_namespaces = judge(System::default());
        assert_eq!(with_namespaces.2, [""; 0]);
        assert_eq!(judge(System { has_namespaces: false, ..System::default() }), with_namespaces, "{example}");
    }
}
