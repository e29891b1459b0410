"""What a workstation adds to a board: data in, networks trained, results reported."""
