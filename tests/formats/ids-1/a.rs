async fn wait(n: u32) -> u32 {
    select! {
        _ = tick() => {
            step(n + 1);
        }
    }
    step(n + 1);
    n
}
