//! Where NaNs and infinities come from.

use serde_json::json;

use super::{around, none, note, only};

#[test]
fn a_nan_is_traced_to_the_first_instruction_whose_result_reaches_an_output() {
    let work = "reciprocal dst=sbuf+0x200[4] src=sbuf[4];
                reciprocal dst=sbuf+0x300[4] src=sbuf[4];
                tensor_tensor op=subtract dst=sbuf+0x100[4] src0=sbuf+0x300[4] src1=sbuf+0x300[4]";
    let nan = only("nan", &around("1, 1, 1, 1, 1, 1, 0, 1", work));
    assert_eq!(
        json!([nan["instructions"][0]["index"], nan["lane"], nan["element"], nan["value"]]),
        json!([3, 1, 2, "inf"])
    );
    assert_eq!(nan["operands"], json!(["sbuf+0x0 is 0.0"]));
    none(&around("1", work));
}

#[test]
fn masking_with_minus_infinity_is_no_finding() {
    none(&around("1", "tensor_scalar dst=sbuf+0x100[4] src=sbuf[4] op0=add imm0=-inf"));
    none(&around("1, -inf, repeat(6, 1)", "copy dst=sbuf+0x100[4] src=sbuf[4]"));
}

#[test]
fn a_nan_that_comes_with_an_input_names_the_input_and_the_position() {
    for (value, work) in [("nan", "copy"), ("inf", "copy"), ("nan", "reciprocal")] {
        let found = only(
            "nan",
            &around(&format!("repeat(6, 1), {value}, {value}"), &format!("{work} dst=sbuf+0x100[4] src=sbuf[4]")),
        );
        assert_eq!(json!([found["input"], found["position"]]), json!(["x", [1, 2]]));
        assert!(found["message"].as_str().unwrap().starts_with("the input `x` has"));
    }
    none(&around("repeat(7, 1), nan", "copy dst=sbuf+0x100[4] src=sbuf[4:0]"));
}

#[test]
fn a_nan_that_reaches_no_output_is_a_note() {
    let work = "memset dst=sbuf+0x200[4] value=0x7f800000;
                tensor_tensor op=subtract dst=sbuf+0x300[4] src0=sbuf+0x200[4] src1=sbuf+0x200[4];
                copy dst=sbuf+0x100[4] src=sbuf[4]";
    assert!(note(&around("1", work)).contains("DVE #3: tensor_tensor"));
}

#[test]
fn an_infinity_that_vanishes_is_not_blamed() {
    // The first overflow reaches no output, because 1 / inf is 0.
    let work = "tensor_tensor op=multiply dst=sbuf+0x200[4] src0=sbuf[4] src1=sbuf[4];
                reciprocal dst=sbuf+0x300[4] src=sbuf+0x200[4];
                tensor_tensor op=multiply dst=sbuf+0x400[4] src0=sbuf[4] src1=sbuf[4];
                tensor_tensor op=add dst=sbuf+0x100[4] src0=sbuf+0x400[4] src1=sbuf+0x300[4]";
    let found = only("nan", &around("1e30", work));
    assert_eq!((&found["instructions"][0]["index"], &found["operands"][0]), (&json!(5), &json!("sbuf+0x0 is 1e30")));
}

#[test]
fn a_nan_in_microscaled_data_is_blamed_on_the_quantisation() {
    let text = ".fp8 emax_fp8_e4m3=8
                .input x bf16[128, 8] = 1.9375
                .output y f32[2, 2]
                .engine sp
                    dma dst=sbuf[16,128:{PARTITION}] src=x[16,128] semaphore=s16
                    dma dst=y[8,2] src=sbuf+0x300[8,2:{PARTITION}] semaphore=s17 wait=s6>=2
                    nop wait=s17>=16
                .engine pe
                    ldweights_mx src=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) columns=2 wait=s6>=1
                    matmul_mx dst=psum[2] src=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) columns=2 first update=s5+1
                .engine dve
                    quantize_mx dst=mx(data=sbuf+0x100,scale=sbuf+0x200,count=8) src=sbuf[8] wait=s16>=16 update=s6+1
                    copy dst=sbuf+0x300[2] src=psum[2] lanes=2 wait=s5>=1 update=s6+1";
    let found = only("nan", &format!(".target trn3\n{text}"));
    assert!(found["instructions"][0]["text"].as_str().unwrap().starts_with("quantize_mx"), "{found:#}");
    assert_eq!(json!([found["value"], found["operands"]]), json!(["NaN", ["sbuf+0x0 is 1.9375"]]));
}
