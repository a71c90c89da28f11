//! One confined turn of a coding agent.
