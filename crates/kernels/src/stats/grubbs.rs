//! The two-sided critical values of Grubbs' statistic. The statistic is the largest distance from the mean among
//! `count` normal values (at least 3), in sample standard deviations.

use std::f64::consts::SQRT_2;

use statrs::function::beta::{beta_reg, ln_beta};
use statrs::function::erf::{erfc, erfc_inv};

pub fn is_significant(statistic: f64, count: u64, alpha: f64) -> bool {
    let n = count as f64;
    let room = (n - 1.0).powi(2) - n * statistic.powi(2);
    if room <= 0.0 {
        return true;
    }
    let t = statistic * (n * (n - 2.0) / room).sqrt();
    // The normal tail is thinner than Student's and far cheaper, and decides nearly every call on its own.
    erfc(t / SQRT_2) < alpha / n && student_tails(t, n - 2.0) < alpha / n
}

pub fn critical_value(count: u64, alpha: f64) -> f64 {
    let n = count as f64;
    let t = student_quantile((alpha / n).max(f64::MIN_POSITIVE), n - 2.0);
    (n - 1.0) / (n * ((n - 2.0) / (t * t) + 1.0)).sqrt()
}

/// Returns the probability that Student's t lies outside `-t..t`.
fn student_tails(t: f64, freedom: f64) -> f64 {
    beta_reg(freedom / 2.0, 0.5, freedom / (freedom + t * t))
}

/// Inverts `student_tails` by Newton's method on the logarithms. The inverse in statrs loses digits at the millions of
/// degrees of freedom that a large column has.
fn student_quantile(tails: f64, freedom: f64) -> f64 {
    let ln_scale = -0.5 * freedom.ln() - ln_beta(freedom / 2.0, 0.5);
    let mut t = SQRT_2 * erfc_inv(tails);
    for _ in 0..50 {
        let beyond = student_tails(t, freedom);
        let density = (ln_scale - (freedom + 1.0) / 2.0 * (t * t / freedom).ln_1p()).exp();
        let step = (beyond / tails).ln() * beyond / (2.0 * density * t);
        if !step.is_finite() || step.abs() < 1e-12 {
            break;
        }
        t *= step.exp();
    }
    t
}
