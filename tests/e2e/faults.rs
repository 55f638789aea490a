//! Runs are killed, interrupted, starved of disk and cut off from their service at random moments.
//! `benches/faults.rs` repeats this many more times.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::support::{Project, Ran, Service, System, signal, wait_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    Interrupt,
    FullDisk,
    Outage,
    /// The service goes down, and the user presses Ctrl-C before the run has noticed.
    OutageAndInterrupt,
}

const FAULTS: [Fault; 5] = [Fault::Kill, Fault::Interrupt, Fault::FullDisk, Fault::Outage, Fault::OutageAndInterrupt];

/// Its tests ask the service, and leave a row in a file that `setup` made.
fn project(is_compiled: bool, service: &Service) -> Project {
    let checks = format!(
        "read answer </dev/tcp/127.0.0.1/{} && [ $answer = up -a $(wc -l <rows) = 1 ] && echo >>rows || exit 1",
        service.port
    );
    let project = Project::price("bash test.sh");
    project.write("test.sh", format!("{checks}; php test.php"));
    if is_compiled {
        project.write(
            "a.cpp",
            "const int least = 100;\nint price(int total) { return total >= least ? total - 10 : total; }\n",
        );
        project.write("t.cpp", "int price(int);\nint main() { return price(50) != 50 || price(150) != 140; }\n");
        project.write("Makefile", "t: a.o t.o\n\tgcc a.o t.o -o t\n%.o: %.cpp\n\tg++ -MMD -c $<\n-include *.d\n");
        project.write("test.sh", format!("{checks}; ./t"));
        project.write("mutate.toml", "sources = ['a.cpp']\nbuild = 'make'\ntest = 'bash test.sh'\n");
    }
    project.append("mutate.toml", "setup = 'echo >>rows'\n");
    project
}

/// Makes so many faulty runs of each kind of project. Returns each fault with the exit code of its run.
pub fn try_faults(seed: u64, rounds: usize) -> Vec<(Fault, i32)> {
    let (mut random, service, mut outcomes) = (fastrand::Rng::with_seed(seed), Service::start(), Vec::new());
    for (is_compiled, has_namespaces) in [(false, true), (true, true), (false, false), (true, false)] {
        let mut project = project(is_compiled, &service);
        // The cache and the temporary files lie on a small disk that only these runs see.
        fs::create_dir(project.outside("disk")).unwrap();
        let mount = "mount -t tmpfs -o size=32m small $OUT/disk && mkdir $OUT/disk/temp && echo && exec env -i cat";
        let mut holder = project.command("unshare");
        let mut holder =
            holder.args(["-Urm", "sh", "-c", mount]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        assert_eq!(BufReader::new(holder.stdout.take().unwrap()).read_line(&mut String::new()).unwrap(), 1);
        let disk = project.outside("disk").display().to_string();
        let (root, filler) =
            (format!("/proc/{}/root", holder.id()), format!("/proc/{}/root{disk}/filler", holder.id()));
        let enter = format!("nsenter -U -m --preserve-credentials -t {} env -C {}", holder.id(), project.dir.display());
        project.wrapper = enter.split(' ').map(Into::into).collect();
        project.env.extend([("XDG_CACHE_HOME".into(), disk.clone()), ("TMPDIR".into(), format!("{disk}/temp"))]);
        project.system = System { has_namespaces, ..System::default() };

        let (before, started) = (project.state(), Instant::now());
        let clean = project.run("").values("status");
        let length = started.elapsed();
        for round in 0..rounds {
            let fault = FAULTS[(outcomes.len() + round / FAULTS.len()) % FAULTS.len()];
            let child = project.spawn("run --format json -j2");
            std::thread::sleep(length.mul_f64(random.f64()));
            match fault {
                Fault::Kill => signal(&child, Signal::KILL),
                Fault::Interrupt => signal(&child, Signal::INT),
                Fault::FullDisk => assert!(fs::write(&filler, vec![1; 32 << 20]).is_err()),
                Fault::Outage => service.set_up(false),
                Fault::OutageAndInterrupt => {
                    service.set_up(false);
                    std::thread::sleep(Duration::from_millis(random.u64(..100)));
                    signal(&child, Signal::INT);
                }
            }
            let ran = Ran::from(child.wait_with_output().unwrap());
            let context = format!("seed {seed}, round {round}, {fault:?}, {:?}\n{}", project.system, ran.stderr);
            // Whatever verdicts the faulty run gives are true.
            if !ran.stdout.is_empty() && ran.code != -1 {
                let is_true = |(given, clean): (&String, &String)| given == clean || given == "pending";
                assert!(ran.values("status").iter().zip(&clean).all(is_true), "{}\n{context}", ran.stdout);
            }
            wait_until(|| project.processes() == 0);
            service.set_up(true);
            let _ = fs::remove_file(&filler);
            assert_eq!(project.run("").values("status"), clean, "{context}");
            assert!(project.state() == before && project.processes() == 0, "{context}");
            assert_eq!(fs::read_dir(format!("{root}{disk}/temp")).unwrap().count(), 0, "{context}");
            outcomes.push((fault, ran.code));
        }
        holder.wait().unwrap();
    }
    outcomes
}

#[test]
#[ignore = "slow"]
fn after_any_fault_the_next_run_is_like_a_clean_one() {
    needs!("php", "g++", "make", "unshare", "nsenter");
    assert_eq!(try_faults(1, 1).len(), 4);
}
