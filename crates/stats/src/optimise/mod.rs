//! Newton's method with a trust region, inside bounds.
//!
//! A step is damped until it is within the trust region (Nocedal and Wright, 2006, Numerical
//! Optimization, chapter 4). Step lengths are maximum norms on the axes' search scales.
//!
//! A Q-learning fit solves a thousand problems of three to five parameters, each in a few steps
//! from exact derivatives, and their optima often lie on a bound. So [`minimise`] allocates
//! nothing, lands on bounds exactly, and lets the caller stop it early.

mod axis;

use nalgebra::{SMatrix, SVector};
use std::array::from_fn;

pub(crate) use axis::Axis;

pub(crate) type Vector<const N: usize> = SVector<f64, N>;
pub(crate) type Matrix<const N: usize> = SMatrix<f64, N, N>;

const MAX_STEPS: usize = 200;
const MIN_STEP_LENGTH: f64 = 1e-10;
/// The damping of every step, which keeps a parameter without any effect where it is.
const MIN_DAMPING: f64 = 1e-9;
const MAX_DAMPING_ATTEMPTS: usize = 80;
/// The trust region grows if a step achieves over this fraction of its predicted decrease.
const TRUST_REGION_GROW_THRESHOLD: f64 = 0.6;
/// The trust region shrinks if a step achieves under this fraction of its predicted decrease.
const TRUST_REGION_SHRINK_THRESHOLD: f64 = 0.2;

/// A loss, such as a negative log likelihood, and its derivatives at `position`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Evaluation<const N: usize> {
    pub position: Vector<N>,
    pub loss: f64,
    pub gradient: Vector<N>,
    pub hessian: Matrix<N>,
}

impl<const N: usize> Evaluation<N> {
    /// Returns an evaluation whose derivatives are zero, for terms to be added to.
    pub(crate) fn with_zero_derivatives(position: Vector<N>, loss: f64) -> Self {
        Self {
            position,
            loss,
            gradient: Vector::zeros(),
            hessian: Matrix::zeros(),
        }
    }

    /// Returns the position and the loss, without the derivatives.
    pub(crate) fn get_scored_position(&self) -> ScoredPosition<N> {
        ScoredPosition {
            position: self.position,
            loss: self.loss,
        }
    }
}

/// A parameter vector and its loss.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScoredPosition<const N: usize> {
    pub position: Vector<N>,
    pub loss: f64,
}

/// A proposed Newton step.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Step<const N: usize> {
    pub destination: Vector<N>,
    /// The decrease in loss that the quadratic model predicts.
    pub predicted_decrease: f64,
    /// Whether the loss is locally convex and the full Newton step is within the trust region.
    pub is_undamped: bool,
    length: f64,
}

/// The result of [`minimise`].
pub(crate) struct Minimum<const N: usize> {
    /// The evaluation with the lowest loss.
    pub best: Evaluation<N>,
    /// The step from `best` that was proposed but not taken.
    pub next_step: Step<N>,
}

/// Descends from `start` with an initial trust region of `radius`, until `should_stop` returns
/// true, the step vanishes, or `MAX_STEPS` steps have been tried.
pub(crate) fn minimise<const N: usize>(
    axes: &[Axis; N],
    start: Vector<N>,
    mut radius: f64,
    mut evaluate: impl FnMut(Vector<N>) -> Evaluation<N>,
    mut should_stop: impl FnMut(&Evaluation<N>, &Step<N>) -> bool,
) -> Minimum<N> {
    let mut best = evaluate(clamp_to_axes(axes, start));
    let mut step = propose_step(axes, &best, radius);
    for _ in 0..MAX_STEPS {
        if step.length < MIN_STEP_LENGTH || should_stop(&best, &step) {
            break;
        }
        let next = evaluate(step.destination);
        let decrease = best.loss - next.loss;
        if decrease > TRUST_REGION_GROW_THRESHOLD * step.predicted_decrease {
            radius = radius.max(2.0 * step.length);
        } else if decrease < TRUST_REGION_SHRINK_THRESHOLD * step.predicted_decrease
            || decrease.is_nan()
        {
            radius = step.length / 3.0;
        }
        if decrease > 0.0 {
            best = next;
        }
        step = propose_step(axes, &best, radius);
    }
    Minimum {
        best,
        next_step: step,
    }
}

/// Returns `position` with each component clamped to the range of its axis.
pub(crate) fn clamp_to_axes<const N: usize>(axes: &[Axis; N], position: Vector<N>) -> Vector<N> {
    from_fn(|i| position[i].clamp(axes[i].low, axes[i].high)).into()
}

/// Returns the least damped step from `current` that is within `radius`, or a step of length zero
/// if there is none.
fn propose_step<const N: usize>(axes: &[Axis; N], current: &Evaluation<N>, radius: f64) -> Step<N> {
    let position = current.position;
    let model = QuadraticModel::new(axes, current);
    let min_retry_damping =
        (model.find_steepest_free_slope() / radius / 256.0).max(2.0 * MIN_DAMPING);

    let mut damping = MIN_DAMPING;
    for _ in 0..MAX_DAMPING_ATTEMPTS {
        if let Some(step) = model.solve_damped(damping)
            && step.amax() <= radius
        {
            let destination = from_fn(|i| match step[i] {
                0.0 => position[i],
                offset if offset <= model.bound_offsets[i][0] => axes[i].low,
                offset if offset >= model.bound_offsets[i][1] => axes[i].high,
                offset => axes[i].convert_to_natural_scale(model.origin[i] + offset),
            });
            return Step {
                destination: destination.into(),
                predicted_decrease: -step.dot(&(model.gradient + model.hessian * step / 2.0)),
                is_undamped: damping == MIN_DAMPING,
                length: step.amax(),
            };
        }
        damping = (2.0 * damping).max(min_retry_damping);
    }
    Step {
        destination: position,
        predicted_decrease: 0.0,
        is_undamped: false,
        length: 0.0,
    }
}

/// The second-order approximation of a loss around `origin`, on the search scales.
struct QuadraticModel<const N: usize> {
    origin: [f64; N],
    gradient: Vector<N>,
    hessian: Matrix<N>,
    /// The signed distances from `origin` to each parameter's lower and upper bound.
    bound_offsets: [[f64; 2]; N],
    /// Whether each parameter is on a bound that descent would cross.
    is_held_at_bound: [bool; N],
}

impl<const N: usize> QuadraticModel<N> {
    /// Converts `current` to the search scales of `axes`, by the chain rule.
    #[inline]
    fn new(axes: &[Axis; N], current: &Evaluation<N>) -> Self {
        let scales: [_; N] = from_fn(|i| axes[i].compute_scale_derivatives(current.position[i]));
        let gradient = Vector::<N>::from_fn(|i, _| current.gradient[i] * scales[i].first);
        let mut hessian = Matrix::<N>::from_fn(|i, j| {
            current.hessian[(i, j)] * scales[i].first * scales[j].first
        });
        for i in 0..N {
            hessian[(i, i)] += current.gradient[i] * scales[i].second;
        }
        let origin: [_; N] = from_fn(|i| axes[i].convert_to_search_scale(current.position[i]));
        let bound_offsets: [_; N] = from_fn(|i| {
            [axes[i].low, axes[i].high]
                .map(|bound| axes[i].convert_to_search_scale(bound) - origin[i])
        });
        let is_held = from_fn(|i| {
            let [to_low, to_high] = bound_offsets[i];
            (to_low >= 0.0 && gradient[i] >= 0.0) || (to_high <= 0.0 && gradient[i] <= 0.0)
        });
        Self {
            origin,
            gradient,
            hessian,
            bound_offsets,
            is_held_at_bound: is_held,
        }
    }

    /// Returns the largest absolute gradient among the parameters that are not held.
    fn find_steepest_free_slope(&self) -> f64 {
        let mut steepest = 0.0;
        for i in 0..N {
            if !self.is_held_at_bound[i] {
                steepest = f64::max(steepest, self.gradient[i].abs());
            }
        }
        steepest
    }

    /// Returns the step towards the minimum with `damping` added to the Hessian's diagonal, holding
    /// each parameter at any bound that it reaches. Returns `None` if there is no minimum.
    fn solve_damped(&self, damping: f64) -> Option<Vector<N>> {
        let damped = self.hessian + Matrix::<N>::identity() * damping;
        let mut is_held = self.is_held_at_bound;
        let mut step = Vector::<N>::zeros();
        loop {
            let remainder =
                -solve_free_components(&damped, &(self.gradient + damped * step), &is_held)?;
            let bounds_ahead: [f64; N] =
                from_fn(|i| self.bound_offsets[i][usize::from(remainder[i] > 0.0)]);
            let first_reached = (0..N)
                .filter(|&i| !is_held[i] && remainder[i] != 0.0)
                .map(|i| ((bounds_ahead[i] - step[i]) / remainder[i], i))
                .min_by(|(a, _), (b, _)| a.total_cmp(b));
            match first_reached {
                Some((fraction, i)) if fraction < 1.0 => {
                    step += remainder * fraction;
                    step[i] = bounds_ahead[i];
                    is_held[i] = true;
                }
                _ => return Some(step + remainder),
            }
        }
    }
}

/// Solves `matrix` × x = `right_side`, with x fixed at zero where `is_held`.
///
/// Returns `None` unless the remaining submatrix is positive definite.
pub(crate) fn solve_free_components<const N: usize>(
    matrix: &Matrix<N>,
    right_side: &Vector<N>,
    is_held: &[bool; N],
) -> Option<Vector<N>> {
    let mut matrix = *matrix;
    let mut right_side = *right_side;
    for i in 0..N {
        if is_held[i] {
            matrix.fill_row(i, 0.0);
            matrix.fill_column(i, 0.0);
            matrix[(i, i)] = 1.0;
            right_side[i] = 0.0;
        }
    }
    Some(matrix.cholesky()?.solve(&right_side))
}

/// Returns the indices of the local minima of the row-major grid `losses`, lowest first.
pub(crate) fn find_grid_minima(losses: &[f64], width: usize) -> Vec<usize> {
    let mut minima: Vec<_> = (0..losses.len())
        .filter(|&index| is_grid_minimum(losses, width, index))
        .collect();
    minima.sort_by(|&a, &b| losses[a].total_cmp(&losses[b]));
    minima
}

/// Returns whether no neighbour of the cell at `index` is lower. A tie goes to the lower index.
fn is_grid_minimum(losses: &[f64], width: usize, index: usize) -> bool {
    let height = losses.len() / width;
    let row = index / width;
    let column = index % width;
    for other_row in row.saturating_sub(1)..height.min(row + 2) {
        for other_column in column.saturating_sub(1)..width.min(column + 2) {
            let other = other_row * width + other_column;
            let is_no_lower = (losses[other], other) >= (losses[index], index);
            if !is_no_lower {
                return false;
            }
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns (x − 1)² + (y − 2)² + xy, whose minimum is 1 at (0, 2).
    fn evaluate_quadratic(position: Vector<2>) -> Evaluation<2> {
        let [x, y] = position.into();
        Evaluation {
            position,
            loss: (x - 1.0).powi(2) + (y - 2.0).powi(2) + x * y,
            gradient: [2.0 * (x - 1.0) + y, 2.0 * (y - 2.0) + x].into(),
            hessian: [[2.0, 1.0], [1.0, 2.0]].into(),
        }
    }

    fn minimise_quadratic(axes: [Axis; 2]) -> Evaluation<2> {
        let start = [3.0, -3.0].into();
        minimise(&axes, start, 1.0, evaluate_quadratic, |_, step| {
            step.predicted_decrease < 1e-14
        })
        .best
    }

    #[test]
    fn finds_an_interior_minimum_on_either_scale() {
        for axis in [Axis::linear(-5.0, 5.0), Axis::log_odds(-5.0, 5.0, 1.0, 1.0)] {
            let best = minimise_quadratic([axis; 2]);
            assert!(
                (best.position - Vector::from([0.0, 2.0])).amax() < 1e-6,
                "{best:?}"
            );
        }
    }

    #[test]
    fn stops_exactly_on_an_active_bound() {
        let best = minimise_quadratic([Axis::linear(-5.0, 5.0), Axis::linear(-5.0, 1.0)]);
        assert_eq!(best.position[1], 1.0);
        assert!((best.position[0] - 0.5).abs() < 1e-6, "{best:?}");
    }

    #[test]
    fn lists_local_minima_of_a_grid_in_ascending_order() {
        assert_eq!(find_grid_minima(&[2.0, 5.0, 4.0, 3.0, 6.0, 1.0], 3), [5, 0]);
    }
}
