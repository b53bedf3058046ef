"""Judge whether one running exporter can stand in for another."""
