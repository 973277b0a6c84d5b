fn main() {
    yodel_clickhouse::emulator::serve_if_asked();
}
