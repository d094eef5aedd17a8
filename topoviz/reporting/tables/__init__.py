"""Result tables. Builders return numeric cells (`cells`), and each exporter formats them."""
