//! Tests of analyses that could give a wrong number with no message.
mod anova;
mod exports;
mod figures;
mod pages;
mod selection;
mod standard_fits;
