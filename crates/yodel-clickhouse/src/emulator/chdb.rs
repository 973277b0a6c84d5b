//! ClickHouse's own engine from the chDB library, run by a copy of yodel in a process of its own.

use std::env;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::process;

use libloading::Library;
use yodel_core::local;

/// The first argument with which yodel is started as an engine.
pub const ENTRY: &str = "__clickhouse-engine";

/// The library has no server mode. It listens for as long as a query of its own runs.
const SERVE: &str = "SYSTEM START LISTEN HTTP; \
    SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null";

/// The library, where npm puts it under the tools folder.
pub fn library() -> Option<PathBuf> {
    let packages = local::tools_folder().join("chdb/node_modules/@chdb").read_dir().ok()?;
    packages.flatten().map(|package| package.path().join("libchdb.so")).find(|path| path.is_file())
}

/// If the emulator started this process as its engine, serves until killed and never returns.
/// `main` calls it before anything else.
pub fn serve_if_asked() {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let [entry, library, native] = &arguments[..] else { return };
    if entry != ENTRY {
        return;
    }
    let native = if native == "native" { "SYSTEM START LISTEN TCP; " } else { "" };
    match serve(Path::new(library), &format!("{native}{SERVE}")) {
        Ok(reason) => eprintln!("the engine stopped: {reason}"),
        Err(cause) => eprintln!("cannot load {}: {cause}", library.display()),
    }
    process::exit(1);
}

/// Runs `query` with the `config.xml` of the working folder. Returns why it ended.
fn serve(library: &Path, query: &str) -> Result<String, libloading::Error> {
    type SetSignals = unsafe extern "C" fn(c_int);
    type Run = unsafe extern "C" fn(c_int, *const *const c_char) -> *mut c_void;
    type ErrorOf = unsafe extern "C" fn(*mut c_void) -> *const c_char;

    let words = ["clickhouse", "--config-file", "config.xml", "--query", query]
        .map(|word| CString::new(word).expect("no argument holds a NUL"));
    let pointers = words.each_ref().map(|word| word.as_ptr());
    // SAFETY: the signatures are those of chdb.h, `words` outlives the call, and the library is
    // never unloaded, so its threads and the text of its error stay valid.
    unsafe {
        let library = Box::leak(Box::new(Library::new(library)?));
        // With its own handlers, the library ignores the signal that `emulator down` sends.
        library.get::<SetSignals>(b"chdb_set_signal_handlers_enabled")?(0);
        let run = library.get::<Run>(b"chdb_query_cmdline")?;
        let result = run(pointers.len() as c_int, pointers.as_ptr());
        let error = library.get::<ErrorOf>(b"chdb_result_error")?(result);
        Ok(if error.is_null() {
            "its own query was killed".to_owned()
        } else {
            CStr::from_ptr(error).to_string_lossy().into_owned()
        })
    }
}
