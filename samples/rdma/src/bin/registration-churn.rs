//! `registration-churn [DEVICE [KEEPS]]` registers its buffer anew for each step of its work, unless KEEPS is `true`.

use ibverbs_sys::{
    ibv_alloc_pd, ibv_dereg_mr, ibv_get_device_list, ibv_get_device_name, ibv_open_device, ibv_reg_mr,
};
use rdma_samples::argument;
use std::io::{Error, Result};

fn main() -> Result<()> {
    let (name, keeps) = (argument(1, String::from("rxe0"))?, argument(2, false)?);
    let mut buffer = vec![1u8; 16 << 20];
    // SAFETY: the list ends with a null, and the buffer outlives its regions. The safe bindings only register
    // memory that they allocate.
    unsafe {
        let list = ibv_get_device_list(std::ptr::null_mut());
        let mut devices = (0..).map_while(|index| {
            (!list.is_null()).then(|| *list.add(index)).filter(|device| !device.is_null())
        });
        let device = devices.find(|&device| {
            std::ffi::CStr::from_ptr(ibv_get_device_name(device)).to_bytes() == name.as_bytes()
        });
        let domain = ibv_alloc_pd(ibv_open_device(
            device.ok_or_else(|| Error::other(format!("there is no RDMA device {name}")))?,
        ));
        for step in 0..200 {
            if step == 0 || !keeps {
                let region = ibv_reg_mr(domain, buffer.as_mut_ptr().cast(), buffer.len(), 1);
                if region.is_null() || !keeps && ibv_dereg_mr(region) != 0 {
                    return Err(Error::last_os_error());
                }
            }
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    }
    Ok(())
}
