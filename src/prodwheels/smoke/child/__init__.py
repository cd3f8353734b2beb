"""Programs that run inside the environment under test. They import nothing of prodwheels."""
