//! The executor that runs jobs on this machine.
