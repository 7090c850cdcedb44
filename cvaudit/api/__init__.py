"""What `import cvaudit` offers."""
