// Usage: cases [NAME racy|twin]
// Each case has a data race, on the lines that say RACE, and a twin that has none.
#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

bool racy;
long data, seen;

static void run_both(const std::function<void()> &first, const std::function<void()> &second) {
    std::thread a(first), b(second);
    a.join();
    b.join();
}

static void run_twice(const std::function<void()> &body) {
    run_both(body, body);
}

static std::unique_lock<std::mutex> lock_in_twin() {
    static std::mutex mutex;
    return racy ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
}

static void vector() {
    std::vector<long> numbers;
    numbers.reserve(16);
    run_twice([&] {
        auto lock = lock_in_twin();
        numbers.push_back(1); // RACE
    });
}

static void map() {
    std::map<int, long> counts{{1, 0}, {2, 0}};
    run_twice([&] {
        auto lock = lock_in_twin();
        counts[2]++; // RACE
    });
}

static void string() {
    std::string text(100, 'a');
    run_twice([&] {
        auto lock = lock_in_twin();
        text.replace(10, 20, 20, 'b'); // RACE
    });
}

static void atomic_flag() {
    auto ready = std::make_unique<std::atomic<bool>>();
    run_both(
        [&] {
            if (!racy)
                data = 1;
            ready->store(true, std::memory_order_release);
            if (racy)
                data = 2; // RACE
        },
        [&] {
            while (!ready->load(std::memory_order_acquire))
                std::this_thread::yield();
            seen = data; // RACE
        });
}

static void fences() {
    std::atomic<long *> pointer{nullptr};
    run_both(
        [&] {
            long *fresh = new long(1);
            std::atomic_thread_fence(std::memory_order_release);
            pointer.store(fresh, std::memory_order_relaxed);
            if (racy)
                *fresh = 2; // RACE
        },
        [&] {
            long *found;
            while (!(found = pointer.load(std::memory_order_relaxed)))
                std::this_thread::yield();
            std::atomic_thread_fence(std::memory_order_acquire);
            seen = *found; // RACE
        });
}

struct Table {
    Table() : size(data + 3) {
    }
    long size, uses = 0;
};

static void local_static() {
    run_twice([] {
        static Table table;
        volatile long size = table.size;
        if (racy)
            table.uses += size; // RACE
    });
}

static void shared_pointer() {
    auto numbers = std::make_shared<std::vector<long>>(4);
    auto use = [](std::shared_ptr<std::vector<long>> own, int index) {
        (*own)[racy ? 0 : index] = index; // RACE
    };
    auto copy = numbers;
    std::thread a(use, std::move(copy), 1), b(use, std::move(numbers), 2);
    a.join();
    b.join();
}

static void future() {
    std::mutex gate;
    gate.lock();
    auto result = std::async(std::launch::async, [&] {
        data = 1; // RACE
        std::lock_guard passing(gate);
    });
    if (racy)
        seen = data; // RACE
    gate.unlock();
    result.wait();
    seen += data;
}

static void shared_mutex() {
    std::shared_mutex mutex;
    run_twice([&] {
        racy ? mutex.lock_shared() : mutex.lock();
        data++; // RACE
        racy ? mutex.unlock_shared() : mutex.unlock();
    });
}

static void queue() {
    std::mutex mutex;
    std::condition_variable changed;
    std::unique_ptr<long> item;
    run_both(
        [&] {
            long *fresh = new long(1);
            {
                std::lock_guard lock(mutex);
                item.reset(fresh);
            }
            changed.notify_one();
            if (racy)
                *fresh = 2; // RACE
        },
        [&] {
            std::unique_lock lock(mutex);
            changed.wait(lock, [&] { return item != nullptr; });
            seen = *item; // RACE
        });
}

static void exceptions() {
    run_twice([] {
        thread_local std::string name(40, 'n');
        try {
            throw std::runtime_error(name);
        } catch (const std::exception &) {
            auto lock = lock_in_twin();
            data++; // RACE
        }
    });
}

/* A future has two atomics in one 8-byte word. */
static void two_futures() {
    auto add = [] {
        auto lock = lock_in_twin();
        data++; // RACE
    };
    auto first = std::async(std::launch::async, add), second = std::async(std::launch::async, add);
}

/* A new reference does not hear from the thread that has dropped one. */
static void late_reference() {
    auto count = std::make_shared<long>();
    auto add = [count] {
        auto lock = lock_in_twin();
        ++*count; // RACE
    };
    std::thread first(add), second(add);
    first.join();
    second.join();
}

int main(int argc, char **argv) {
#define CASE(name)                                                                                 \
    { #name, name }
    const std::map<std::string, void (*)()> cases = {
        CASE(vector),         CASE(map),    CASE(string),       CASE(atomic_flag),
        CASE(fences),         CASE(future), CASE(local_static), CASE(shared_mutex),
        CASE(shared_pointer), CASE(queue),  CASE(exceptions),   CASE(two_futures),
        CASE(late_reference),
    };
    racy = argc > 2 && argv[2] == std::string("racy");
    if (argc > 1)
        cases.at(argv[1])();
    for (auto each = cases.begin(); argc == 1 && each != cases.end(); ++each)
        std::cout << each->first << '\n';
}
