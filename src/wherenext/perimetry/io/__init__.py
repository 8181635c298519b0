"""The files that perimeters and labs write. Each reader gives `Record`s; `reading` picks the reader."""
