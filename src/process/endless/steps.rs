//! Runs a thread one x86-64 instruction at a time, and notes what each reads and writes.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register, RflagsBits,
};
use libc::user_regs_struct;

use super::drift::{self, REGISTERS, Read, Step, Write};
use super::held::Held;
use super::mappings::Mappings;

/// About a tenth of a second's worth.
const MAX_STEPS: usize = 4096;
/// More than any processor manages in one thread.
const INSTRUCTIONS_PER_NANOSECOND: u128 = 30;
const FLAGS: u64 = REGISTERS + (1 << 62);
const LONGEST_INSTRUCTION: usize = 15;
const WIDEST_OPERAND: usize = 64;
/// The flags that follow from the signs of a sum and its terms, and from whether it is zero.
const SIGN_FLAGS: u32 = RflagsBits::CF | RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF;

/// The steps of a thread, if they show that it will go on for `limit`.
pub fn lasting(thread: &Held, limit: Duration) -> Option<Vec<Step>> {
    // A step would wait for as long as a system call does.
    thread.is_outside_kernel().then_some(())?;
    let (memory, shared) = (thread.memory()?, Mappings::of(thread.0)?.shared);
    let (mut stepper, mut steps) =
        (Stepper { thread, memory, shared, factory: InstructionInfoFactory::new() }, Vec::new());
    while steps.len() < MAX_STEPS {
        steps.push(stepper.step()?);
        // What first looks like the loop may be an inner one.
        if steps.len().is_power_of_two() && drift::lasts(&steps, limit.as_nanos() * INSTRUCTIONS_PER_NANOSECOND) {
            return Some(steps);
        }
    }
    None
}

struct Stepper<'a> {
    thread: &'a Held,
    memory: File,
    shared: Vec<Range<u64>>,
    factory: InstructionInfoFactory,
}

impl Stepper<'_> {
    /// `None` at an instruction that depends on more than its operands, such as a system call.
    fn step(&mut self) -> Option<Step> {
        let state = self.thread.general_registers()?;
        let mut code = [0; LONGEST_INSTRUCTION];
        self.memory.read_at(&mut code, state.rip).ok()?;
        let instruction = Decoder::with_ip(64, &code, state.rip, DecoderOptions::NONE).decode();
        let step = is_self_contained(&instruction).then(|| self.describe(&instruction, &state))??;
        self.thread.step().map(|()| step)
    }

    fn describe(&mut self, instruction: &Instruction, state: &user_regs_struct) -> Option<Step> {
        let info = self.factory.info(instruction);
        // A division can fault.
        let steers = instruction.flow_control() != FlowControl::Next
            || matches!(instruction.mnemonic(), Mnemonic::Div | Mnemonic::Idiv);
        let (mut reads, mut writes, mut loaded) = (Vec::new(), Vec::new(), None);
        for used in info.used_memory() {
            let address = used.virtual_address(0, |register, _, _| value(state, register).map(|value| value as u64))?;
            let size = used.memory_size().size();
            if !(1..=WIDEST_OPERAND).contains(&size) || self.shared.iter().any(|range| range.contains(&address)) {
                return None;
            }
            if used.access() != OpAccess::Write {
                let mut bytes = [0; WIDEST_OPERAND];
                self.memory.read_exact_at(&mut bytes[..size], address).ok()?;
                loaded = Some(number(&bytes[..size]));
                reads.push(Read { address, size, value: loaded, steers });
            }
            writes.extend(is_written(used.access()).then_some(Write { address, size, width: size, is_sign: false }));
        }
        for used in info.used_registers().iter().filter(|used| !used.register().is_segment_register()) {
            let (register, whole) = (used.register(), used.register().full_register());
            let (address, size) = (
                REGISTERS + (whole as usize * WIDEST_OPERAND + is_high_byte(register) as usize) as u64,
                register.size(),
            );
            if used.access() != OpAccess::Write {
                let is_pointer = |part: Register| part.full_register() == whole;
                let points =
                    info.used_memory().iter().any(|memory| is_pointer(memory.base()) || is_pointer(memory.index()));
                reads.push(Read { address, size, value: value(state, register), steers: steers || points });
            }
            // What is pushed or popped has no part in the new stack pointer.
            let is_stack_move = whole == Register::RSP && instruction.stack_pointer_increment() != 0;
            if is_written(used.access()) && !is_stack_move {
                let named = Some(instruction.op0_register()).filter(|named| named.full_register() == whole);
                writes.push(Write { address, size, width: named.map_or(size, Register::size), is_sign: false });
            }
        }
        let flags = |set: u32| (0..u32::BITS).filter(move |bit| set >> bit & 1 == 1);
        reads.extend(flags(instruction.rflags_read()).map(|bit| Read {
            address: FLAGS + u64::from(bit),
            size: 1,
            value: None,
            steers,
        }));
        writes.extend(flags(instruction.rflags_modified()).map(|bit| Write {
            address: FLAGS + u64::from(bit),
            size: 1,
            width: 0,
            is_sign: SIGN_FLAGS >> bit & 1 == 1,
        }));
        Some(Step {
            place: state.rip,
            reads,
            writes,
            is_linear: is_linear(instruction),
            sum: sum(instruction, state, loaded),
        })
    }
}

fn is_written(access: OpAccess) -> bool {
    !matches!(access, OpAccess::Read | OpAccess::CondRead)
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

fn is_self_contained(instruction: &Instruction) -> bool {
    use {CpuidFeature::*, Mnemonic::*};
    let is_ordinary = |feature: &CpuidFeature| {
        matches!(feature, INTEL8086 | INTEL186 | INTEL386 | INTEL486 | X64 | CMOV | MULTIBYTENOP | CET_IBT | PAUSE)
            || matches!(
                feature,
                SSE | SSE2 | SSE3 | SSSE3 | SSE4_1 | SSE4_2 | AVX | AVX2 | AVX512F | AVX512BW | AVX512VL
            )
            || matches!(feature, BMI1 | BMI2 | POPCNT | LZCNT | FMA)
    };
    // These reach beyond the operands that they name.
    let is_odd = matches!(instruction.mnemonic(), Stmxcsr | Vstmxcsr | Pushfq)
        || matches!(instruction.mnemonic(), Bt | Btc | Btr | Bts) && instruction.op0_kind() == OpKind::Memory;
    instruction.cpuid_features().iter().all(is_ordinary)
        && !matches!(instruction.flow_control(), FlowControl::Interrupt | FlowControl::Exception)
        && !is_odd
}

fn is_linear(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Mov | Movsxd | Cdqe | Push | Pop | Lea | Add | Sub | Inc | Dec | Cmp)
}

/// The number that sets the flags, before it wraps, and its size.
fn sum(instruction: &Instruction, state: &user_regs_struct, loaded: Option<i128>) -> Option<(i128, usize)> {
    let size = match instruction.op0_kind() {
        OpKind::Register => instruction.op0_register().size(),
        _ => instruction.memory_size().size(),
    };
    let term = |operand: u32| match instruction.op_kind(operand) {
        OpKind::Register => value(state, instruction.op_register(operand)),
        OpKind::Memory => loaded,
        _ => Some(number(&instruction.try_immediate(operand).ok()?.to_le_bytes()[..size])),
    };
    let exact = match instruction.mnemonic() {
        Mnemonic::Add => term(0)? + term(1)?,
        Mnemonic::Sub | Mnemonic::Cmp => term(0)? - term(1)?,
        Mnemonic::Inc => term(0)? + 1,
        Mnemonic::Dec => term(0)? - 1,
        Mnemonic::Test
            if instruction.op1_kind() == OpKind::Register
                && instruction.op0_register() == instruction.op1_register() =>
        {
            term(0)?
        }
        _ => return None,
    };
    Some((exact, size))
}

/// Signed. Of a vector it only matters whether it changes, so a hash will do.
fn number(bytes: &[u8]) -> i128 {
    let hash = (bytes.len() > 8).then(|| blake3::hash(bytes));
    let bytes = hash.as_ref().map_or(bytes, |hash| &hash.as_bytes()[..8]);
    let (low, top) = bytes.split_at(bytes.len() - 1);
    low.iter().rfold(i128::from(top[0] as i8), |number, &byte| number << 8 | i128::from(byte))
}

/// Known for the general registers and the bases of segments.
fn value(state: &user_regs_struct, register: Register) -> Option<i128> {
    let user_regs_struct { rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, .. } = *state;
    let general = [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15];
    match register {
        Register::FS => Some(state.fs_base.into()),
        Register::GS => Some(state.gs_base.into()),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr() => {
            let bytes = general[register.full_register().number()].to_le_bytes();
            Some(number(&bytes[is_high_byte(register).into()..][..register.size()]))
        }
        _ => None,
    }
}
