//! Confinement without namespaces: the kernel refuses writes outside the copy, and signals to other processes.

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, Scope,
    path_beneath_rules,
};

use super::mounts::devices;
use crate::process::confine::Confinement;

/// Restricts this thread, and all that it starts.
pub fn restrict(confinement: &Confinement) -> Result<(), RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    Ruleset::default()
        // The first version forbids moving a file between folders, which every build does.
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_write(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(writes)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(confinement.changeable(), writes))?
        .add_rules(path_beneath_rules(devices().chain(["/dev/ptmx", "/dev/pts"].map(Into::into)), AccessFs::WriteFile))?
        .restrict_self()?;
    Ok(())
}

/// Whether this kernel's Landlock can refuse signals.
pub fn scopes_signals() -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).scope(Scope::Signal).is_ok()
}
