//! This process's rank and the world size.

use crate::error::{Result, refuse};

/// Launchers whose processes may or may not train together, each with the variable that holds the
/// process count. `SLURM_NTASKS` is not used, because a single-process batch script sets it too.
const LAUNCHERS: [(&str, &str); 3] =
    [("srun", "SLURM_STEP_NUM_TASKS"), ("mpirun", "OMPI_COMM_WORLD_SIZE"), ("mpirun", "PMI_SIZE")];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ranks {
    pub(crate) rank: usize,
    pub(crate) world_size: usize,
}

impl Ranks {
    /// Reads missing values from torchrun's environment variables.
    pub(crate) fn new(rank: Option<usize>, world_size: Option<usize>) -> Result<Self> {
        let world_size = world_size.map_or_else(world_size_from_launcher, Ok)?;
        let rank = match rank {
            None if world_size == 1 => Some(0),
            None => from_environment("RANK")?,
            given => given,
        };
        match rank {
            None => refuse(format!(
                "world_size is {world_size} and no rank is given; pass `rank`, or start the process group before the feed is used"
            )),
            Some(rank) if rank >= world_size => refuse(format!(
                "rank is {rank}, but must be below world_size, which is {world_size}"
            )),
            Some(rank) => Ok(Self { rank, world_size }),
        }
    }
}

fn world_size_from_launcher() -> Result<usize> {
    if let Some(size) = from_environment("WORLD_SIZE")? {
        return Ok(size);
    }
    for (launcher, variable) in LAUNCHERS {
        if let Some(count @ 2..) = from_environment(variable)? {
            return refuse(format!(
                "{launcher} started {count} processes, and the feed cannot tell whether they share its rows; start the process \
                 group before the feed is used, or pass rank and world_size, or world_size=1 to give each process every row"
            ));
        }
    }
    Ok(1)
}

fn from_environment(name: &str) -> Result<Option<usize>> {
    match std::env::var(name).ok().map(|text| text.parse().map_err(|_| text)).transpose() {
        Ok(number) => Ok(number),
        Err(text) => {
            refuse(format!("the environment has {name}={text}, which is no number; unset it"))
        }
    }
}

/// How many ranks share this machine's cores.
pub(crate) fn local_ranks() -> usize {
    from_environment("LOCAL_WORLD_SIZE").ok().flatten().unwrap_or(1).max(1)
}
