//! PHP projects that have no `mutate.toml`: libraries, applications with a database, and Infection's settings.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use crate::support::{PRICE, Project, Ran, signal, wait_until};

const RULES: &str = "--rule boundary,direction";
const POSTGRES: &str = "/usr/lib/postgresql";
const CONFIG: &str = "<phpunit bootstrap='boot.php'><testsuites><testsuite name='u'><directory>tests</directory></testsuite></testsuites>\
    <coverage><include><directory>./app</directory></include><exclude><file>app/Kernel.php</file></exclude></coverage></phpunit>";

/// A server of the test's own, on a free port of the loopback.
struct Postgres {
    server: Child,
    port: u16,
    programs: PathBuf,
    _folder: tempfile::TempDir,
}

impl Postgres {
    fn start() -> Self {
        let programs =
            std::fs::read_dir(POSTGRES).unwrap().flatten().map(|version| version.path().join("bin")).max().unwrap();
        let (folder, is_root) = (tempfile::tempdir().unwrap(), rustix::process::geteuid().is_root());
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // PostgreSQL refuses to run as root.
        let command = |name: &str, arguments: &str| {
            let mut command = Command::new(programs.join(name));
            if is_root {
                std::os::unix::fs::chown(folder.path(), Some(65534), None).unwrap();
                command.uid(65534).gid(65534);
            }
            command.args(arguments.split(' ')).current_dir(folder.path()).stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        assert!(command("initdb", "-D data -A trust -U postgres --no-sync").status().unwrap().success());
        let server = command("postgres", &format!("-D data -F -h 127.0.0.1 -p {port} --unix_socket_directories="))
            .spawn()
            .unwrap();
        let postgres = Self { server, port, programs, _folder: folder };
        wait_until(|| postgres.create("app_test"));
        postgres
    }

    fn create(&self, database: &str) -> bool {
        let arguments = ["-h", "127.0.0.1", "-p", &self.port.to_string(), "-U", "postgres", database];
        Command::new(self.programs.join("createdb")).args(arguments).output().unwrap().status.success()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        signal(&self.server, rustix::process::Signal::INT);
        self.server.wait().unwrap();
    }
}

#[track_caller]
fn has_true_verdicts(ran: Ran) -> Ran {
    assert_eq!(ran.distinct("file"), ["app/Stock.php"]);
    ran.was_quick().judged(">=", ">", "survived").judged(">=", "<=", "killed")
}

#[test]
fn laravel_with_sqlite_and_with_one_database_for_all() {
    needs!("phpunit", "/usr/share/php/Illuminate/autoload.php", POSTGRES);
    let test = "<?php use Illuminate\\{Contracts, Foundation};\n\
        class StockTest extends Foundation\\Testing\\TestCase {\n  use Foundation\\Testing\\RefreshDatabase;\n\
          public $mockConsoleOutput = false;\n\
          function createApplication() {\n    $app = new Foundation\\Application(dirname(__DIR__));\n\
            $app->singleton(Contracts\\Console\\Kernel::class, Foundation\\Console\\Kernel::class);\n\
            $app->singleton(Contracts\\Debug\\ExceptionHandler::class, Foundation\\Exceptions\\Handler::class);\n\
            $app->make(Contracts\\Console\\Kernel::class)->bootstrap();\n    return $app;\n  }\n\
          function testFull() { Stock::create(['count' => 50]); $this->assertTrue(Stock::sole()->isFull()); }\n}";
    let providers = "<?php return ['env' => 'testing', 'providers' => array_map(fn ($name) => \"Illuminate\\\\{$name}ServiceProvider\",\n\
        ['Cache\\Cache', 'Database\\Database', 'Filesystem\\Filesystem', 'Queue\\Queue', 'Foundation\\Providers\\ConsoleSupport'])];";
    let database = "<?php return ['default' => getenv('PORT') ? 'p' : 's', 'migrations' => 'migrations', 'connections' => [\n\
        's' => ['driver' => 'sqlite', 'database' => ':memory:'],\n\
        'p' => ['driver' => 'pgsql', 'host' => '127.0.0.1', 'port' => getenv('PORT'), 'database' => 'app_test', 'username' => 'postgres', 'schema' => 'public']]];";
    let migration = "<?php return new class extends Illuminate\\Database\\Migrations\\Migration { function up() {\n\
        Illuminate\\Support\\Facades\\Schema::create('stocks', function ($t) { $t->id(); $t->integer('count'); $t->timestamps(); }); } };";
    let model = "<?php class Stock extends Illuminate\\Database\\Eloquent\\Model {\n  protected $guarded = [];\n  function isFull() { return $this->count >= 10; }\n}";
    let mut project = Project::new(&[
        ("artisan", ""),
        ("composer.json", r#"{"scripts": {"test": ["@php artisan config:clear --ansi", "@php artisan test"]}}"#),
        ("vendor/autoload.php", ""),
        ("phpunit.xml", CONFIG),
        ("boot.php", "<?php require 'Illuminate/autoload.php'; require 'app/Stock.php';"),
        ("bootstrap/cache/.gitignore", "*"),
        ("config/app.php", providers),
        ("config/database.php", database),
        ("database/migrations/2020_01_01_000000_stocks.php", migration),
        ("app/Stock.php", model),
        ("app/Kernel.php", PRICE),
        ("tests/StockTest.php", test),
    ]);
    project.env.remove("PHP_INI_SCAN_DIR");
    project.sh("mkdir vendor/bin && ln -s $(which phpunit) vendor/bin");
    has_true_verdicts(project.run(RULES));
    let postgres = Postgres::start();
    project.env.insert("PORT".into(), postgres.port.to_string());
    has_true_verdicts(project.run(&format!("{RULES} --test 'composer test'"))).says("going on with one worker");
}

#[test]
fn symfony_with_sqlite_and_with_a_database_for_each_worker() {
    needs!("phpunit", "/usr/share/php/Symfony/Bundle/FrameworkBundle/autoload.php", POSTGRES);
    let kernel = "<?php use Symfony\\Bundle\\FrameworkBundle;\n\
        class Kernel extends Symfony\\Component\\HttpKernel\\Kernel {\n\
          function registerBundles(): iterable { return [new FrameworkBundle\\FrameworkBundle()]; }\n\
          function registerContainerConfiguration($loader) { $loader->load(function ($container) {\n\
            $container->loadFromExtension('framework', ['test' => true, 'secret' => 'a']);\n\
            $dsn = getenv('PORT') ? 'pgsql:host=127.0.0.1;user=postgres;port=%env(PORT)%;dbname=app_test%env(default::TEST_TOKEN)%' : 'sqlite:%kernel.project_dir%/var/db';\n\
            $container->register('Stock', Stock::class)->setPublic(true)->addArgument($dsn);\n  }); }\n}";
    let service = "<?php class Stock extends PDO {\n  function isFull() { return $this->query('select n from stock')->fetchColumn() >= 10; }\n}";
    let test = "<?php class StockTest extends Symfony\\Bundle\\FrameworkBundle\\Test\\KernelTestCase {\n\
          protected static $class = Kernel::class;\n  function testFull() {\n    $stock = self::getContainer()->get(Stock::class);\n\
            $stock->exec('drop table if exists stock; create table stock as select 50 as n');\n    $this->assertTrue($stock->isFull());\n  }\n}";
    let mut project = Project::new(&[
        ("composer.json", "{}"),
        ("vendor/autoload.php", ""),
        ("phpunit.xml.dist", CONFIG),
        (
            "boot.php",
            "<?php require 'Symfony/Bundle/FrameworkBundle/autoload.php'; require 'app/Kernel.php'; require 'app/Stock.php';",
        ),
        ("app/Kernel.php", kernel),
        ("app/Stock.php", service),
        ("tests/StockTest.php", test),
    ]);
    project.env.remove("PHP_INI_SCAN_DIR");
    has_true_verdicts(project.run(RULES));
    let postgres = Postgres::start();
    project.env.insert("PORT".into(), postgres.port.to_string());
    has_true_verdicts(project.run(RULES)).says("the tests fail when TEST_TOKEN is set");
    assert!(postgres.create("app_test1") && postgres.create("app_test2"));
    has_true_verdicts(project.run(RULES)).never_says("one worker");
}

#[test]
fn the_settings_and_the_flags_of_infection_are_carried_over() {
    needs!("phpunit");
    let code = "<?php\nnamespace App;\nclass A {\n  static function big($x) { return $x > 5; }\n  static function old($x) { return $x < 1; }\n\
        static function sum($x) { return ($x + 2) * 3; }\n  static function loud($x) {\n    self::say($x >= 4);\n  }\n}\n";
    let settings = r#"{ source: { directories: ['app'] }, timeout: 3, threads: 1, minMsi: 100, bootstrap: 'x.php',
        testFrameworkOptions: '--testsuite=u', initialTestsPhpOptions: '-d precision=5 -d xdebug.mode=coverage',
        logs: { html: 'out/page.html', summary: 'out/summary.log' },
        mutators: { '@arithmetic': true, Plus: false, '@conditional_boundary': true, GreaterThan: { ignore: ['App\\A::big'] },
          'global-ignore': ['App\\*::old'], 'global-ignoreSourceCodeByRegex': ['self::say.*'] } }"#;
    let test = "<?php class ATest extends PHPUnit\\Framework\\TestCase {\n\
        function testSum() { $this->assertSame([9, '5'], [App\\A::sum(1), ini_get('precision')]); } }";
    let project = Project::new(&[
        ("infection.json5", settings),
        ("phpunit.xml", CONFIG),
        ("boot.php", "<?php require 'app/A.php';"),
        ("app/A.php", code),
        ("tests/ATest.php", test),
    ]);
    let ran = project
        .run("--no-progress --threads=2")
        .says("Not carried over from infection.json5: bootstrap, logs.summary.");
    assert_eq!(ran.values("status"), ["ignored", "ignored", "ignored", "killed", "ignored"]);
    assert!(project.read("out/page.html").contains("app/A.php"));

    project.sh("rm infection.json5 && sed -i \"s/'5'/'14'/\" tests/ATest.php");
    project.mutate("run --function big --rule body --logger-github").exits(0).says("::warning file=app/A.php,line=4");
    project.mutate("run --mutators=Plus").exits(2).says("use --rule");
}

#[test]
fn a_missing_vendor_folder_is_named() {
    let composer = r#"{"autoload": {"psr-4": {"App\\": "src"}}, "scripts": {"test": "vendor/bin/phpunit"}}"#;
    let project = Project::new(&[("composer.json", composer), ("src/A.php", PRICE), ("tests/ATest.php", "")]);
    project.mutate("run").exits(2).says("run `composer install`");
}

#[test]
fn every_call_of_composers_script_is_kept_without_its_coverage() {
    let project = Project::new(&[("src/A.php", PRICE), ("tests/ATest.php", ""), ("vendor/bin/phpunit", "")]);
    for (unit, feature, expected) in [
        ("--testsuite=a --coverage-filter src", "--testsuite b --coverage-text", "vendor/bin/phpunit --testsuite a,b"),
        ("--testdox-html t.html", "--testdox b", "vendor/bin/phpunit --testdox-html t.html && vendor/bin/phpunit b"),
    ] {
        let scripts = serde_json::json!({ "test": ["@a", "phpstan", "@b"], "a": format!("phpunit {unit}"), "b": format!("phpunit {feature}") });
        project.write("composer.json", serde_json::json!({ "scripts": scripts }).to_string());
        project.mutate("init").exits(0).says(&format!("test = \"{expected}\""));
        project.sh("rm mutate.toml");
    }
    project.write("composer.json", r#"{"scripts": {"test": "phpunit --testsuite a"}}"#);
    project.write("infection.json5", "{ testFrameworkOptions: '--testsuite=b' }");
    project.mutate("init").exits(0).says("test = \"vendor/bin/phpunit --testsuite=b\"");
    project.sh("rm mutate.toml && echo , >>composer.json");
    project.mutate("list").exits(2).says("cannot read composer.json");
}
