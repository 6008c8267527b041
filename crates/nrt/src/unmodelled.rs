//! What a client can link against, but Hadal does not model. Each takes no notice of its arguments, and fails.

use std::ffi::c_int;

use crate::boundary::{Out, guarded};
use crate::status::{Failure, Outcome, Status};

fn refuse<T>(what: &str) -> Outcome<T> {
    Err(Failure::new(Status::FAILURE, format_args!("Hadal does not model {what}")))
}

macro_rules! unmodelled {
    ($($version:literal, $what:literal: $($name:ident)*;)*) => {
        $(exports! { $version: $(fn $name() { refuse::<()>($what) })* })*
    };
}

unmodelled! {
    "NRT_2.0.0", "device tracing; `hadal profile` predicts a program's time":
        nrt_profile_start nrt_profile_stop nrt_profile_continuous_options_allocate nrt_profile_continuous_options_free
        nrt_profile_continuous_options_set_output_dir nrt_profile_continuous_start nrt_profile_continuous_save
        nrt_profile_continuous_stop nrt_inspect_begin nrt_inspect_stop nrt_inspect_config_allocate
        nrt_inspect_config_set_defaults nrt_inspect_config_free nrt_inspect_config_set_session_id
        nrt_inspect_config_set_output_dir nrt_inspect_config_set_sys_trace_max_events_per_nc
        nrt_inspect_config_set_capture_enabled_for_nc nrt_inspect_config_set_capture_enabled_for_event_type_string
        nrt_inspect_config_set_enable_inspect nrt_inspect_config_set_enable_inspect_on_fail
        nrt_inspect_begin_with_options nrt_inspect_config_get_all_activity_types
        nrt_inspect_config_get_enabled_activity_types nrt_inspect_config_free_activity_types
        nrt_inspect_config_set_activity nrt_inspect_export
        nrt_inspect_config_set_capture_enabled_for_event_type nrt_debug_client_connect nrt_debug_client_connect_close
        nrt_debug_client_read_one_event nrt_trace_start nrt_trace_stop;
    "NRT_2.0.0", "transfers between hosts, or the links between devices":
        nrt_get_attached_efa_bdf
        nrt_async_sendrecv_get_max_num_communicators_per_lnc nrt_async_sendrecv_get_max_num_pending_request
        nrt_async_sendrecv_init nrt_async_sendrecv_close nrt_async_sendrecv_connect nrt_async_sendrecv_accept
        nrt_async_sendrecv_test_comm nrt_async_sendrecv_send_tensor nrt_async_sendrecv_recv_tensor
        nrt_async_sendrecv_test_request nrt_async_sendrecv_flush
        nec_build_port_and_rid_map nec_pod_node_can_access_peer_node nec_inc_semaphore nec_set_recv_size_bytes;
    "NRT_2.0.0", "this part of the driver or the device":
        nrt_tensor_get_device_allocation_info nrt_get_dmabuf_fd nrt_host_device_id_get nrt_host_device_id_rid_map_get
        nrt_get_hbm_mmap_va nrt_set_pool_eng_ucode nrt_register_async_exec_callback nrt_debug_log_oom_report
        nrt_dump_device_allocation_info nrt_infodump nec_ndl_printk;
    "NRT_2.0.0", "this call, whose arguments are not public": nrt_cc_create_stream nrt_cc_prepare_coalesced;
    "NRT_3.0.0", "this call, whose arguments are not public": nrta_cc_prepare_coalesced;
}

/// The same for functions that return no status. Each logs its refusal, and gives -1, false or 0.
macro_rules! unmodelled_queries {
    ($($type:ty = $failed:literal: $($name:ident)*;)*) => {
        $(exports! { "NRT_2.0.0": $(fn $name() -> $type {
            Ok(guarded(stringify!($name), || refuse("the links between devices")).unwrap_or($failed))
        })* })*
    };
}

unmodelled_queries! {
    c_int = -1:
        nec_get_device_pci_bdf nec_mla_idx_to_rid nec_rid_to_mla_idx nec_get_peer_mla_idx nec_get_p2p_pod_peer_node;
    bool = false: nec_is_mla_available;
    usize = 0: nec_get_dynamic_send_size_bytes nec_get_dynamic_send_offset_bytes nec_get_dynamic_recv_offset_bytes;
}

exports! { "NRT_2.0.0":
    fn nrt_get_libnccl_net(error: Out<c_int>, message: Out<u8>, size: usize) -> *mut u8 {
        error.set_if_wanted(1);
        if size > 0 {
            message.set_if_wanted(0);
        }
        refuse("transfers between hosts")
    }
}
