// Usage: cases [NAME racy|twin]
// Each case has a data race, on the lines that say RACE, and a twin that has none.
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::*};
use std::sync::{mpsc, Arc, Barrier, Condvar, Mutex, Once, RwLock};
use std::{env, ptr, thread, time::Duration};

/// Claims what is not so, as the unsafe code behind a race does.
struct Shared<T>(UnsafeCell<T>);
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    fn get(&self) -> *mut T {
        self.0.get()
    }
}

static DATA: Shared<u64> = Shared(UnsafeCell::new(0));

fn run_both(first: impl FnOnce() + Send, second: impl FnOnce() + Send) {
    thread::scope(|scope| {
        for thread in [scope.spawn(first), scope.spawn(second)] {
            thread.join().unwrap();
        }
    });
}

fn run_twice(body: impl Fn() + Sync) {
    run_both(&body, &body);
}

#[inline(never)]
fn add() {
    unsafe { *DATA.get() += 1 } // RACE
}

/// The racy sender signals first, and only then adds.
fn pass(racy: bool, send: impl FnOnce() + Send, receive: impl FnOnce() + Send) {
    let sender = || {
        if !racy {
            add();
        }
        send();
        if racy {
            add();
        }
    };
    run_both(sender, || {
        receive();
        add();
    });
}

fn mutex(racy: bool) {
    let mutex = Mutex::new(());
    run_twice(|| {
        let _guard = (!racy).then(|| mutex.lock());
        add();
    });
}

fn spawn(racy: bool) {
    let first = thread::spawn(add);
    if racy {
        thread::sleep(Duration::from_millis(20));
    } else {
        first.join().unwrap();
    }
    thread::spawn(add).join().unwrap();
}

fn vector(racy: bool) {
    let (numbers, mutex) = (Shared(UnsafeCell::new(Vec::with_capacity(8))), Mutex::new(()));
    run_twice(|| {
        let _guard = (!racy).then(|| mutex.lock());
        unsafe { (*numbers.get()).push(1u64) } // RACE
    });
}

fn read_lock(racy: bool) {
    let lock = RwLock::new(());
    let meeting = Barrier::new(2);
    run_twice(|| {
        let _guards = (racy.then(|| lock.read()), (!racy).then(|| lock.write()));
        if racy {
            meeting.wait();
        }
        add();
        thread::sleep(Duration::from_millis(10));
    });
}

fn atomic_flag(racy: bool) {
    let ready = Box::new(AtomicBool::new(false));
    let wait = || {
        while !ready.load(Acquire) {
            thread::yield_now();
        }
    };
    pass(racy, || ready.store(true, Release), wait);
}

fn atomic_pointer(racy: bool) {
    let pointer = AtomicPtr::new(ptr::null_mut::<u64>());
    let publish = || {
        let fresh = Box::into_raw(Box::new(1));
        pointer.store(fresh, Release);
        if racy {
            unsafe { *fresh = 2 } // RACE
        }
    };
    run_both(publish, || {
        while pointer.load(Acquire).is_null() {
            thread::yield_now();
        }
        assert!(unsafe { *pointer.load(Acquire) } > 0); // RACE
    });
}

fn channel(racy: bool) {
    let (sender, receiver) = mpsc::channel();
    let (out, input) = (Mutex::new(sender), Mutex::new(receiver));
    let send = || (0..100).for_each(|i| out.lock().unwrap().send(vec![i; 9]).unwrap());
    pass(racy, send, || assert!(input.lock().unwrap().iter().take(100).all(|v| v[8] < 100)));
}

fn condition(racy: bool) {
    let (ready, changed) = (Mutex::new(false), Condvar::new());
    let send = || {
        *ready.lock().unwrap() = true;
        changed.notify_one();
    };
    pass(racy, send, || drop(changed.wait_while(ready.lock().unwrap(), |ready| !*ready)));
}

fn once(racy: bool) {
    static ONCE: Once = Once::new();
    run_twice(|| {
        if racy {
            add();
        } else {
            ONCE.call_once(add);
            assert!(unsafe { *DATA.get() } == 1);
        }
    });
}

fn arc(racy: bool) {
    let numbers = Arc::new(Shared(UnsafeCell::new(vec![0u64; 2])));
    let start = |index: usize| {
        let own = numbers.clone();
        thread::spawn(move || {
            let first = unsafe { (*own.get()).as_ptr() } as *mut u64;
            unsafe { *first.add(if racy { 0 } else { index }) = 1 } // RACE
            thread::sleep(Duration::from_millis(10));
            println!("done");
        })
    };
    let threads = [start(0), start(1)];
    drop(numbers);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn main() {
    let cases: [(&str, fn(bool)); 10] = [
        ("mutex", mutex),
        ("spawn", spawn),
        ("vector", vector),
        ("read_lock", read_lock),
        ("atomic_flag", atomic_flag),
        ("atomic_pointer", atomic_pointer),
        ("channel", channel),
        ("condition", condition),
        ("once", once),
        ("arc", arc),
    ];
    let arguments: Vec<String> = env::args().collect();
    for (name, run) in cases {
        match arguments.get(1) {
            None => println!("{name}"),
            Some(wanted) if wanted == name => run(arguments[2] == "racy"),
            Some(_) => {}
        }
    }
}
