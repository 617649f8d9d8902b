"""From a fusion group to machine code. The schedules of each target are in a folder of its own."""
