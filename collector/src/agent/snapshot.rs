//! Where each thread of a process is, with its whole stack. A blocked thread is read as it lies, and a running one is
//! sampled, so neither notices.

use super::code::Stack;
use super::scheduler::perf::{Event, Events};
use super::scheduler::task::{Rest, Task, memory_at, threads_of};
use crate::arch::{self, Registers};
use tracecap_schemas::tables;

const STACK_BYTES: usize = 256 << 10;
const LEAST_RUN_NS: i64 = 5_000_000;
const REFUSED: &str = "ptrace is refused, as by kernel.yama.ptrace_scope";

struct Pending {
    tid: i32,
    task: Task,
    events: Option<Events>,
    sleeps: Option<u64>,
    times: Option<(i64, i64)>,
}

/// Running threads need a moment between `begin` and `finish`.
pub struct Snapshot {
    pid: i32,
    threads: Vec<Pending>,
}

type Copy = Result<(Registers, Vec<u8>), &'static str>;

impl Snapshot {
    pub fn begin(pid: i32) -> Self {
        let thread = |tid| {
            let task = Task::open(pid, tid)?;
            Some(Pending {
                tid,
                events: Events::for_one_stack(tid).ok(),
                sleeps: task.sleeps(),
                times: task.times(),
                task,
            })
        };
        Self { pid, threads: threads_of(pid).into_iter().filter_map(thread).collect() }
    }

    /// `may_stop` allows a moment's stop for a thread that only computes, where perf is refused.
    pub fn finish(
        self,
        row: &tables::Stack,
        may_stop: bool,
        mut unwind: impl FnMut(&Stack) -> Vec<i64>,
    ) -> Vec<tables::Stack> {
        let seen = self.threads.into_iter().filter_map(|mut thread| {
            let stat = thread.task.stat()?;
            let copy = thread.copy(self.pid, may_stop);
            Some(tables::Stack {
                tid: thread.tid,
                state: stat.state.to_string().into(),
                cpu: stat.processor,
                wait_channel: thread.task.wait_channel().map(Into::into),
                frames: copy
                    .iter()
                    .flat_map(|(registers, top)| unwind(&Stack { registers: *registers, top }))
                    .collect(),
                unread: copy.err().map(Into::into),
                ..row.clone()
            })
        });
        seen.collect()
    }
}

impl Pending {
    fn copy(&mut self, pid: i32, may_stop: bool) -> Copy {
        let mut sampled = None;
        self.events.iter_mut().for_each(|events| {
            events.drain(|event| {
                if let Event::Sample { stack, .. } = event {
                    sampled = Some((stack.registers, stack.top.to_vec()));
                }
            })
        });
        match (self.task.rest(), sampled) {
            (Ok(Some(Rest { registers, .. })), _) => Ok((registers, stack_at(pid, registers)?)),
            (_, Some(sampled)) => Ok(sampled),
            (Err(_), _) => Err(REFUSED),
            _ if self.events.is_none() && may_stop => self.stop_if_computing(pid),
            _ if self.events.is_none() => Err("it runs, and perf events are refused"),
            _ => Err("it ran only briefly, or in the kernel"),
        }
    }

    /// A stop makes some blocked system calls fail, so only a thread that has run without blocking is stopped.
    fn stop_if_computing(&self, pid: i32) -> Copy {
        // Our own work has just held up some rank, and made the others wait for it.
        std::thread::sleep(std::time::Duration::from_millis(5));
        let has_run =
            self.task.times().zip(self.times).is_some_and(|(now, before)| now.0 - before.0 >= LEAST_RUN_NS);
        if has_run && self.sleeps.is_some() && self.sleeps == self.task.sleeps() {
            stopped(pid, self.tid)
        } else {
            Err("it blocks now and then, and perf events are refused")
        }
    }
}

fn stack_at(pid: i32, registers: Registers) -> Result<Vec<u8>, &'static str> {
    memory_at(pid, registers.sp, STACK_BYTES).map_err(|_| REFUSED)
}

/// If we are killed meanwhile, the kernel lets a seized thread run on.
fn stopped(pid: i32, tid: i32) -> Copy {
    // SAFETY: system calls on plain structures of the sizes given.
    unsafe {
        if libc::ptrace(libc::PTRACE_SEIZE, tid, 0usize, 0usize) != 0 {
            return Err(REFUSED);
        }
        libc::ptrace(libc::PTRACE_INTERRUPT, tid, 0usize, 0usize);
        let (mut stop, mut registers): (libc::siginfo_t, libc::user_regs_struct) = std::mem::zeroed();
        // The stop is left unconsumed, so that a signal that caused it is not lost with us.
        libc::waitid(
            libc::P_PID,
            tid as _,
            &mut stop,
            libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT | libc::__WALL,
        );
        let mut buffer =
            libc::iovec { iov_base: (&raw mut registers).cast(), iov_len: size_of_val(&registers) };
        let is_read =
            libc::ptrace(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut buffer) == 0;
        let signal = if stop.si_status() >> 8 == 0 { stop.si_status() } else { 0 };
        // It may have entered such a call in the last microseconds after all.
        if is_read
            && signal == 0
            && buffer.iov_len == size_of_val(&registers)
            && arch::restart_interrupted_call(&mut registers)
        {
            buffer.iov_base = (&raw mut registers).cast();
            libc::ptrace(libc::PTRACE_SETREGSET, tid, libc::NT_PRSTATUS as usize, &raw mut buffer);
        }
        let registers = arch::from_ptrace(&registers);
        let top = if is_read { stack_at(pid, registers) } else { Err("it has ended") };
        libc::ptrace(libc::PTRACE_DETACH, tid, 0usize, signal as usize);
        Ok((registers, top?))
    }
}
