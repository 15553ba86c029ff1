"""`shunter doctor`: checks of backends and of the installation, each with its cure."""
