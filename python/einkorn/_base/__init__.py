"""What every other part uses: options, paths, seeds, and the end of the process."""
