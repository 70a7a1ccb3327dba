//! Which of the machine's GPUs `CUDA_VISIBLE_DEVICES` shows.

use cuvet_device::{CudaError, Gpu};

/// As `strtol` reads it.
pub(super) fn leading_number(text: &str) -> Option<usize> {
    let digits = text.trim_start().trim_start_matches('+');
    digits.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// The GPU whose UUID, alone among them all, starts as the entry does.
fn by_uuid(entry: &str, gpu: &Gpu, count: usize) -> Option<usize> {
    let start = entry.strip_prefix("GPU-")?.replace('-', "").to_lowercase();
    let has_it = |&index: &usize| format!("{:032x}", u128::from_be_bytes(gpu.uuid(index))).starts_with(&start);
    match (0..count).filter(has_it).collect::<Vec<_>>()[..] {
        [only] if !start.is_empty() => Some(only),
        _ => None,
    }
}

/// The list ends at the first entry that names no GPU.
///
/// With no `count` the list is likely to be meant for the real machine, so its first entry names the modelled GPU
/// whatever its number or UUID is.
pub(super) fn visible_gpus(list: Option<&str>, gpu: &Gpu, count: Option<usize>) -> Result<Vec<usize>, CudaError> {
    let Some(list) = list else { return Ok((0..count.unwrap_or(1)).collect()) };
    let first = list.split(',').next().unwrap_or_default();
    let index_of = |entry: &str| match count {
        Some(count) => leading_number(entry).filter(|&index| index < count).or_else(|| by_uuid(entry, gpu, count)),
        None => {
            let is_uuid =
                entry.split_once('-').is_some_and(|parts| matches!(parts, ("GPU" | "MIG", id) if !id.is_empty()));
            (entry == first && (is_uuid || leading_number(entry).is_some())).then_some(0)
        }
    };
    let gpus: Vec<usize> = list.split(',').map_while(index_of).collect();
    match gpus.len() {
        0 => Err(CudaError::NO_DEVICE),
        length if (1..length).any(|at| gpus[..at].contains(&gpus[at])) => Err(CudaError::INVALID_DEVICE),
        _ => Ok(gpus),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_reorders_the_gpus_and_ends_at_an_entry_that_names_none() {
        let seen = |list, count| visible_gpus(list, Gpu::for_sm(90).unwrap(), count);
        assert_eq!(seen(None, Some(3)), Ok(vec![0, 1, 2]));
        assert_eq!(seen(Some("2,0"), Some(3)), Ok(vec![2, 0]));
        assert_eq!(seen(Some("0,2,-1,1"), Some(3)), Ok(vec![0, 2]));
        assert_eq!(seen(Some("1,3,0"), Some(3)), Ok(vec![1]));
        assert_eq!(seen(Some("GPU-6475,GPU-63757665-7420"), Some(3)), Ok(vec![1, 0]));
        assert_eq!(seen(Some("GPU-6"), Some(3)), Err(CudaError::NO_DEVICE));
        assert_eq!(seen(Some("1,2,1"), Some(3)), Err(CudaError::INVALID_DEVICE));
        assert_eq!(seen(Some("1"), Some(1)), Err(CudaError::NO_DEVICE));
        assert_eq!(seen(Some("5,6"), None), Ok(vec![0]));
        assert_eq!(seen(Some("GPU-0bb4dec4"), None), Ok(vec![0]));
    }
}
